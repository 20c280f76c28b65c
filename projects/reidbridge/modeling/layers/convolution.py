"""A faster 3×3 convolution for the narrow maps that small crops end in."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_WIDEST_OUTPUT = 2


class NarrowMapConv2d(nn.Conv2d):
    """One matrix product for the whole batch, where the stock CPU kernel is slow.

    That kernel needs long rows: on the 4×2 maps of a 128×64 crop it takes two to three times as
    long. Wider maps, other devices, and compiled or exported graphs keep it.
    """

    def forward(self, maps: Tensor) -> Tensor:
        down, across = self.stride
        height, width = maps.shape[2:]
        eager_on_cpu = maps.is_cpu and not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        if not (eager_on_cpu and width <= _WIDEST_OUTPUT * across):
            return super().forward(maps)
        padded = F.pad(maps.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))  # [N, H + 2, W + 2, C]
        taps = [
            padded[:, top : top + height : down, left : left + width : across]
            for top in range(3)
            for left in range(3)
        ]
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)  # [out, 9 C]
        return F.linear(torch.cat(taps, 3), weight, self.bias).permute(0, 3, 1, 2)


def speed_up_narrow_maps(root: nn.Module) -> None:
    """Retype the plain 3×3 convolutions below `root`. Their parameters and names stay."""
    for module in root.modules():
        if type(module) is nn.Conv2d:
            form = module.kernel_size, module.padding, module.dilation, module.groups
            if form == ((3, 3), (1, 1), (1, 1), 1) and module.padding_mode == "zeros":
                module.__class__ = NarrowMapConv2d
