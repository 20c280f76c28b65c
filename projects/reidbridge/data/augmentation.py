"""Flip, pad-and-crop and random erasing for a whole batch at once, on its device."""

from typing import Any

import numpy as np
import torch
from fastreid.config import CfgNode
from torch import Tensor

from reidbridge.data.loader import to_device

DRAWS_PER_IMAGE = 26


class BatchAugmentation:
    """Every choice comes from uniform draws made on the host, so the device is never awaited."""

    def __init__(self, cfg: CfgNode, device: torch.device) -> None:
        self.flip_chance = cfg.INPUT.FLIP.PROB if cfg.INPUT.FLIP.ENABLED else 0.0
        self.padding = cfg.INPUT.PADDING.SIZE if cfg.INPUT.PADDING.ENABLED else 0
        self.padding_mode = cfg.INPUT.PADDING.MODE
        self.erase_chance = cfg.INPUT.REA.PROB if cfg.INPUT.REA.ENABLED else 0.0
        self.erases_as_zhong = cfg.INPUT.REA.BOXES == "zhong"
        self.erase_colour = torch.tensor(cfg.INPUT.REA.VALUE, dtype=torch.float32, device=device)

    def __call__(self, images: Tensor, draws: np.ndarray) -> Tensor:
        """[N, H, W, 3] uint8 and [N, DRAWS_PER_IMAGE] in [0, 1) to [N, 3, H, W] float, 0-255."""
        count, height, width, _ = images.shape
        rows, columns = self._shifted(height, draws[:, 0]), self._shifted(width, draws[:, 1])
        columns = np.where(draws[:, 2:3] < self.flip_chance, columns[:, ::-1], columns)
        lines = np.hstack([rows, columns, *self._erased(height, width, draws[:, 3:])])
        on_device = to_device(lines, images.device).split([height, width] * 2, 1)
        y, erased_y = (part[:, :, None] for part in on_device[::2])
        x, erased_x = (part[:, None, :] for part in on_device[1::2])

        pixels = (y.clamp_min(0) * width + x.clamp_min(0)).view(count, -1, 1).expand(-1, -1, 3)
        moved = images.view(count, -1, 3).gather(1, pixels).view_as(images)
        moved = moved.mul_(((y >= 0) & (x >= 0))[..., None]).float()
        if self.erase_chance:
            moved = torch.where(
                ((erased_y > 0) & (erased_x > 0))[..., None], self.erase_colour, moved
            )
        return moved.permute(0, 3, 1, 2)

    def _shifted(self, length: int, draws: np.ndarray) -> np.ndarray:
        """[N, length]: the line of the original that each line shows, or -1 for black."""
        fill: dict[str, Any] = {"constant_values": -1} if self.padding_mode == "constant" else {}
        padded = np.pad(np.arange(length), self.padding, self.padding_mode, **fill)
        starts = (draws * (2 * self.padding + 1)).astype(np.int64)
        return padded[starts[:, None] + np.arange(length)]

    def _erased(self, height: int, width: int, draws: np.ndarray) -> list[np.ndarray]:
        """[N, H] and [N, W] masks of a box: the first of ten tries that fits."""
        if self.erases_as_zhong:  # Zhong et al. (AAAI 2020), whose boxes are larger and mostly tall
            largest, aspects = 0.4, np.interp(draws[:, 13:23], (0, 1), (0.3, 1 / 0.3))
        else:
            largest, aspects = 0.33, np.exp(np.interp(draws[:, 13:23], (0, 1), np.log([0.3, 3.3])))
        areas = height * width * np.interp(draws[:, 3:13], (0, 1), (0.02, largest))
        sides = np.sqrt([areas * aspects, areas / aspects]).round()
        fits = (sides[0] < height) & (sides[1] < width)
        sides = sides[:, np.arange(len(draws)), fits.argmax(1)]
        sides *= fits.any(1) & (draws[:, 0] < self.erase_chance)
        masks = []
        for length, side, draw in zip((height, width), sides, draws[:, 1:3].T, strict=True):
            offsets = np.arange(length) - np.floor(draw * (length - side + 1))[:, None]
            masks.append((offsets >= 0) & (offsets < side[:, None]))
        return masks
