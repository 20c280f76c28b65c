"""A faster 3×3 convolution on a CPU, for the small, deep maps that crops end in."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reidbridge.modeling.layers import winograd

_WIDEST_OUTPUT = 2
# Winograd's form pays for transforming the maps and the filters from these on.
_CHANNELS_PER_PIXEL, _PIXELS_IN_A_BATCH = 4, 256


class SmallMapConv2d(nn.Conv2d):
    """Matrix products for the whole batch, where they beat the stock CPU kernel.

    That kernel needs long rows, and takes every product of the definition. Large maps, other
    devices, and compiled or exported graphs keep it.
    """

    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cpu and not (torch.compiler.is_compiling() or torch.jit.is_tracing()):
            if self._suits_winograd(maps):
                return winograd.convolve(maps, self.weight, self.bias)
            if maps.shape[3] <= _WIDEST_OUTPUT * self.stride[1]:
                return self._as_one_product(maps)
        return super().forward(maps)

    def _suits_winograd(self, maps: Tensor) -> bool:
        """It would magnify the rounding of a shorter format."""
        pixels = maps.shape[2] * maps.shape[3]
        return (
            self.stride == (1, 1)
            and maps.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and min(self.in_channels, self.out_channels) >= _CHANNELS_PER_PIXEL * pixels
            and len(maps) * pixels >= _PIXELS_IN_A_BATCH
        )

    def _as_one_product(self, maps: Tensor) -> Tensor:
        (down, across), (height, width) = self.stride, maps.shape[2:]
        padded = F.pad(maps.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))  # [N, H + 2, W + 2, C]
        taps = [
            padded[:, top : top + height : down, left : left + width : across]
            for top in range(3)
            for left in range(3)
        ]
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)  # [out, 9 C]
        return F.linear(torch.cat(taps, 3), weight, self.bias).permute(0, 3, 1, 2)


def speed_up_small_maps(root: nn.Module) -> None:
    """Retype the plain 3×3 convolutions below `root`. Their parameters and names stay."""
    for module in root.modules():
        if type(module) is nn.Conv2d:
            form = module.kernel_size, module.padding, module.dilation, module.groups
            if form == ((3, 3), (1, 1), (1, 1), 1) and module.padding_mode == "zeros":
                module.__class__ = SmallMapConv2d
