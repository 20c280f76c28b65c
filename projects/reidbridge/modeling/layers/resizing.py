"""Loading state whose shape depends on the data, such as a classifier's."""

from typing import Any

from torch import nn


def adopt_saved_shapes(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """A load_state_dict pre-hook: give the module's own tensors the shapes of the saved ones."""
    for name, tensor in (
        *module.named_parameters(recurse=False),
        *module.named_buffers(recurse=False),
    ):
        saved = state.get(prefix + name)
        if saved is not None and saved.shape != tensor.shape:
            tensor.data = tensor.new_empty(saved.shape)
