"""Run in a tracker's own environment: TRACKER MODEL.onnx SCENE.npz OUT.npz.

Embeds the scene's boxes as the tracker does, and stores its rows with the crops that it cut.
"""

import sys

import numpy as np

Found = tuple[np.ndarray, list[np.ndarray]]


def ultralytics(model: str, bgr: np.ndarray, corners: np.ndarray) -> Found:
    from ultralytics.trackers.utils.reid import ReID

    encoder = ReID(model, device="cpu")
    boxes = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    return np.stack(encoder(bgr, boxes)), encoder._crop_detections(bgr, boxes)


def boxmot(model: str, bgr: np.ndarray, corners: np.ndarray) -> Found:
    from boxmot.reid.core.runtime import ReID

    crops = [bgr[top:bottom, left:right] for left, top, right, bottom in corners.astype(int)]
    return ReID(model, device="cpu").model.get_features(corners, bgr), crops


if __name__ == "__main__":
    name, model, scene, output = sys.argv[1:]
    with np.load(scene) as given:
        rows, crops = globals()[name](model, given["bgr"], given["corners"])
    np.savez(output, *(crop[..., ::-1] for crop in crops), rows=rows)
