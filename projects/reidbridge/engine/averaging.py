"""SOLVER.EMA, after Switch EMA (Li et al., 2024)."""

import torch
from torch import Tensor, nn

from reidbridge.checkpoint.format import of_loss_head


class MovingAverage:
    """It replaces the weights after each epoch, and so labels the site and is deployed.

    Classifier rows and loss heads' memories stand for other people after each clustering, and are
    left out.
    """

    def __init__(self, model: nn.Module, momentum: float) -> None:
        self.momentum = momentum
        self._weights = {
            name: value
            for name, value in model.state_dict().items()
            if value.is_floating_point() and not (of_loss_head(name) or "heads.weight" in name)
        }
        self.state = {name: value.clone() for name, value in self._weights.items()}

    def update(self, steps_done: int) -> None:
        """A warm-up keeps the starting weights from outweighing a site's first steps."""
        momentum = min(self.momentum, (steps_done + 1) / (steps_done + 10))
        torch._foreach_lerp_([*self.state.values()], [*self._weights.values()], 1 - momentum)

    def replace_weights(self) -> None:
        torch._foreach_copy_([*self._weights.values()], [*self.state.values()])

    def load(self, state: dict[str, Tensor]) -> None:
        for name, value in state.items():
            self.state[name].copy_(value)
