"""model_final.pth, the file to pass on: a model, and nothing about the data that it learnt from."""

import os
from pathlib import Path
from typing import Any

import torch

from reidbridge.checkpoint.format import Checkpoint, Progress, of_loss_head
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.config import CfgNode
from reidbridge.config.methods import methods

# The keys that name data, sites or other files. Each is emptied.
_PRIVATE_KEYS = {
    "DATASETS.NAMES",
    "DATASETS.TARGETS",
    "DATASETS.TESTS",
    "MODEL.BACKBONE.PRETRAIN_PATH",
    "MODEL.GUIDE",
    "MODEL.WEIGHTS",
    "OUTPUT_DIR",
}


def shareable(whole: Checkpoint) -> Checkpoint:
    """Without the classifier's rows, the loss heads, the record of the sites, and any path."""
    model = {
        name: value[:0].clone() if name.endswith("heads.weight") else value
        for name, value in whole.model.items()
        if not of_loss_head(name)
    }
    cfg = whole.cfg.clone()
    cfg.defrost()
    _forget_paths(cfg)
    position = Progress(whole.progress.site, iteration=whole.progress.iteration)
    return Checkpoint(whole.kind, model, cfg, position, guide=whole.guide)


def with_its_run(saved: Checkpoint, path: Path) -> Checkpoint:
    """The checkpoint from `path`, with what it leaves out if it still lies in its run's folder."""
    state = RunFolder(path.parent).state
    if saved.resumable or not state.is_file():
        return saved
    whole = Checkpoint.load(state)
    own = shareable(whole).model
    same = own.keys() == saved.model.keys() and all(
        torch.equal(own[name], saved.model[name]) for name in own
    )
    return whole if same else saved


def _forget_paths(node: CfgNode, prefix: str = "") -> None:
    for name, value in node.items():
        if isinstance(value, CfgNode):
            _forget_paths(value, f"{prefix}{name}.")
        elif node.is_new_allowed():
            node[name] = _without_paths(value)
        elif prefix + name in _PRIVATE_KEYS.union(*(method.private for method in methods())):
            node[name] = type(value)()


def _without_paths(value: Any) -> Any:
    """A user's own key may be needed to build the model, so only a path is taken out of it."""
    if isinstance(value, list | tuple):
        return [*map(_without_paths, value)]
    is_path = isinstance(value, str) and (
        value.startswith((os.sep, "~")) or (os.sep in value and os.access(value, os.F_OK))
    )
    return "" if is_path else value
