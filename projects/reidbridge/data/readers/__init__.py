"""From a name or a path to crops: benchmarks, drawn sites, users' folders and manifests."""
