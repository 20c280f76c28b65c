"""What lets an ordinary fast-reid script run with reidbridge's parts; see docs/extending.md.

Importing this changes fast-reid where such a script would crash, or go wrong without a word.
reidbridge's own trainers depend on none of it.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from fastreid.config import CfgNode
from fastreid.data import build as loaders
from fastreid.data.datasets.bases import ImageDataset
from fastreid.evaluation import reid_evaluation
from fastreid.modeling import meta_arch
from fastreid.solver import build_optimizer
from fastreid.utils.checkpoint import Checkpointer
from torch.utils.data import DataLoader

from reidbridge.checkpoint.weights import Weights
from reidbridge.config.loading import merge_file
from reidbridge.data.crops import numbered
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.scoring_set import read_scoring_set
from reidbridge.data.training_set import read_training
from reidbridge.errors import UserError, some
from reidbridge.modeling.interface import ReIDModel
from reidbridge.modeling.losses.base import LossHead
from reidbridge.registry import DATASET_REGISTRY, REID_HEADS_REGISTRY, entries

_STOCK_LOSSES = {"CrossEntropyLoss", "TripletLoss", "CircleLoss", "Cosface"}


def _wraps(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function in place of a method of fast-reid's, which it gets as its first argument."""

    def install(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **options: Any) -> Any:
            return wrapper(original, *args, **options)

        setattr(owner, name, wrapped)

    return install


@_wraps(CfgNode, "merge_from_file")
def _merge_several_bases(merge: Any, cfg: CfgNode, file: str, allow_unsafe: bool = False) -> None:
    """fast-reid takes one _BASE_, and the shipped configs list several."""
    if "TRAINER" not in cfg:
        return merge(cfg, file, allow_unsafe)
    return merge_file(cfg, Path(file))


class _PathDataset(ImageDataset):
    """A folder or a manifest, read as reidbridge's trainers read it."""

    def __init__(self, name: str, root: str, **options: Any) -> None:
        self.dataset_name, self.entry = name, Entry(name)
        super().__init__(self._training, lambda: self._tests[0], lambda: self._tests[1], **options)

    def _training(self) -> list[tuple[str, str, str]]:
        name, crops = self.dataset_name, read_training(self.entry, labelled=True)
        return [(crop.path, f"{name}_{crop.identity}", f"{name}_{crop.camera}") for crop in crops]

    @functools.cached_property
    def _tests(self) -> tuple[list[tuple[str, int, int]], ...]:
        """With each image as its own camera where the same-camera rule does not hold."""
        test = read_scoring_set(self.entry)
        crops = [*test.query, *test.gallery]
        identities = numbered(crop.identity for crop in crops).tolist()
        views = numbered(map(test.view, crops)).tolist()
        rows = [*zip((crop.path for crop in crops), identities, views, strict=True)]
        return rows[: len(test.query)], rows[len(test.query) :]


def _dataset(name: str) -> Callable[..., Any]:
    return entries(DATASET_REGISTRY).get(name) or functools.partial(_PathDataset, name)


def _loader(prefetching: Any, local_rank: int, **options: Any) -> DataLoader:
    """fast-reid's own needs CUDA."""
    if torch.cuda.is_available():
        return prefetching(local_rank, **options)
    options["pin_memory"] = False
    return DataLoader(**options)


def _refuse_idle_parts(initialise: Any, model: Any, *args: Any, **options: Any) -> None:
    """Stock architectures pass over the losses and the keys that they do not know."""
    cfg = args[0] if args else options.get("cfg")
    if isinstance(cfg, CfgNode) and type(model).__module__.startswith("fastreid."):
        heads = entries(REID_HEADS_REGISTRY)
        idle = [
            name
            for name in cfg.MODEL.LOSSES.NAME
            if name not in _STOCK_LOSSES and issubclass(heads.get(name, object), LossHead)
        ]
        idle += ["MODEL.BN.PER_DOMAIN"] * cfg.MODEL.get("BN", {}).get("PER_DOMAIN", False)
        idle += ["STEM_POOL torchvision"] * (cfg.MODEL.BACKBONE.get("STEM_POOL") == "torchvision")
        if idle:
            raise UserError(
                f"fast-reid's {type(model).__name__} would ignore {some(idle)}.\n"
                "Set MODEL.META_ARCHITECTURE PairedBaseline and MODEL.HEADS.NAME HybridHead."
            )
    initialise(model, *args, **options)


@_wraps(Checkpointer, "load")
def _load_strictly(
    load: Any, checkpointer: Checkpointer, path: str, *args: Any, **more: Any
) -> Any:
    """fast-reid drops tensors of another name or shape, and the two store BN in other shapes."""
    model = checkpointer.model
    if path and isinstance(model, ReIDModel):
        weights = Weights(path)
        if weights.is_pair_unlike(model):
            raise UserError(f"{path} holds a pair of models. Load it with reidbridge.load_model.")
        model.load_weights(weights.state, path)
    rest = load(checkpointer, path, *args, **more)
    if rest.get("format") == "reidbridge" and not isinstance(model, ReIDModel):
        raise UserError(
            f"{path} does not fit fast-reid's {type(model).__name__}. Build the model from its "
            "run's config.yaml, or convert it with reidbridge export --for fastreid."
        )
    return rest


loaders.DATASET_REGISTRY = SimpleNamespace(get=_dataset)
loaders.DataLoaderX = functools.partial(_loader, loaders.DataLoaderX)
for _architecture in (meta_arch.Baseline, meta_arch.MGN):
    _wraps(_architecture, "__init__")(_refuse_idle_parts)
# With contiguous parameters, the default, no weight is updated under today's torch.
build_optimizer.__defaults__ = (False,)
# It would run make inside the installed package, and exit without Cython. Python ranks instead.
reid_evaluation.compile_helper = lambda: None
