"""How much say the memory model has in an image's embedding."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class MemoryGate(nn.Module):
    """Eq. 10, with the memory model's half scaled by the chance that it knows the image's site.

    A frozen memory model has never seen the newest site, and there its half only adds noise.
    """

    weight: Tensor  # [1, D]
    bias: Tensor  # [1]

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(1, width))
        self.register_buffer("bias", torch.zeros(1))

    @classmethod
    def telling_apart(cls, earlier: Tensor, newest: Tensor) -> "MemoryGate":
        """Fit to the memory model's [M, D] and [N, D] embeddings. The two sides count equally."""
        from sklearn.linear_model import LogisticRegression  # which embedding does without

        rows = F.normalize(torch.cat([earlier, newest])).cpu()
        is_earlier = torch.arange(len(rows)) < len(earlier)
        fitted = LogisticRegression(class_weight="balanced").fit(rows.numpy(), is_earlier.numpy())
        gate = cls(rows.shape[1])
        gate.weight.copy_(torch.from_numpy(fitted.coef_))
        gate.bias.copy_(torch.from_numpy(fitted.intercept_))
        return gate

    def forward(self, working: Tensor, memory: Tensor) -> Tensor:
        """The two models' [N, D] embeddings to [N, 2D]."""
        working, memory = F.normalize(working), F.normalize(memory)
        familiarity = F.linear(memory, self.weight, self.bias).sigmoid()
        return torch.cat([working, familiarity * memory], 1)
