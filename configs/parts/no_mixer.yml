# IDM+ without the mixer and the bridge losses. A third fewer crops go through the network.
MODEL:
  META_ARCHITECTURE: PairedBaseline
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss, CameraProxyLoss]
