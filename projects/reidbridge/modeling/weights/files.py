"""Reading weight files without executing anything in them, and loading them strictly."""

import argparse
import pickle
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from reidbridge.errors import IMPORT_ADVICE, UserError, some

State = dict[str, Tensor]

# fast-reid and both papers' code store their best score as a numpy scalar, and DINO its arguments.
_SCALAR = np.float64().__reduce__()[0]
_PLAIN_OBJECTS: list[Any] = [
    argparse.Namespace,
    _SCALAR,
    (_SCALAR, "numpy.core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
]


def read_weight_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no weights file {path}.")
    if path.suffix.lower() == ".onnx":
        raise UserError(
            f"{path} is an ONNX file, and this needs a checkpoint.\nTraining learns from one as "
            "MODEL.GUIDE. A tracker's file goes through reidbridge import first."
        )
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_PLAIN_OBJECTS), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is not a file of plain tensors: it is damaged, or holds pickled objects that "
            "could run code. Nothing in it was executed.\nIf you trust it, save its state_dict "
            "alone with torch.save and give that file. A tracker's model can be exported to ONNX "
            "by its own program, for reidbridge import."
        ) from error
    except Exception as error:  # a cut-off file fails in whichever layer reads the gap
        raise UserError(
            f"{path} is truncated, damaged or not a weights file. Copy or download it again.\n"
            "Of a tracker's model, reidbridge import takes the ONNX file or Torchreid checkpoint."
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a {type(content).__name__}, not a state dict.")
    return content


def tensors_in(content: Mapping[str, Any]) -> State:
    """The state dict inside any of the usual wrappers, without DataParallel's prefix."""
    for wrapper in ("model", "state_dict", "model_state_dict", "net"):
        if isinstance(content.get(wrapper), Mapping):
            return tensors_in(content[wrapper])
    return {
        str(name).removeprefix("module."): value
        for name, value in content.items()
        if isinstance(value, Tensor) and not str(name).endswith("num_batches_tracked")
    }


def member_state(state: State, member: str) -> State:
    prefix = f"{member}."
    return {
        name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)
    }


def load_strictly(
    module: nn.Module, state: State, source: object, optional: Callable[[str], bool]
) -> None:
    """Load `state`, refusing any tensor that is missing, left over or of another shape.

    Those whose name is `optional` are loaded where they fit.
    """
    own = tensors_in(module.state_dict())
    fitting = {
        name: state[name] for name in own if name in state and state[name].shape == own[name].shape
    }
    faults = {
        "missing": [name for name in own if name not in state],
        "of another shape": [name for name in own if name in state and name not in fitting],
        "left over": [name for name in state if name not in own],
    }
    found = [
        f"  {len(required)} {kind}: {some(required, 2)}"
        for kind, names in faults.items()
        if (required := [name for name in names if not optional(name)])
    ]
    if found:
        lines = [f"The weights in {source} do not fit the model. Tensors:", *found]
        advice = (
            "Set MODEL.BACKBONE and MODEL.HEADS to what the weights were trained with. Those of a "
            "backbone alone go in MODEL.BACKBONE.PRETRAIN_PATH."
        )
        raise UserError("\n".join([*lines, advice, IMPORT_ADVICE]))
    if broken := [name for name, value in fitting.items() if not value.isfinite().all()]:
        raise UserError(f"The weights in {source} hold NaN or infinity, in {some(broken, 2)}.")
    module.load_state_dict(module.state_dict() | fitting)
