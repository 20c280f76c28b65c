"""Embedding many image files, shared among the ranks."""

from collections.abc import Sequence

import torch
from fastreid.utils import comm
from torch import Tensor, nn
from tqdm import tqdm

from reidbridge.config import CfgNode
from reidbridge.data.loader import ImageLoader
from reidbridge.data.resize import Resize
from reidbridge.device import autocast, exact_float32, memory_advice
from reidbridge.distributed import own_turns, sum_over_ranks
from reidbridge.modeling.interface import flip_averaged


class Extractor:
    def __init__(self, cfg: CfgNode, loader: ImageLoader) -> None:
        self.loader, self.device = loader, loader.device
        self.transform = Resize.for_testing(cfg)
        self.batch_size = cfg.TEST.IMS_PER_BATCH

    @torch.no_grad()
    @exact_float32()
    @memory_advice("embedding", "Lower TEST.IMS_PER_BATCH.")
    def __call__(
        self,
        model: nn.Module,
        paths: Sequence[str],
        flip: bool = False,
        dtype: torch.dtype | None = None,
    ) -> Tensor:
        """[N, D] embeddings on the device, the same on every rank."""
        starts = own_turns(range(0, len(paths), self.batch_size))
        plan = [paths[start : start + self.batch_size] for start in starts]
        quiet = None if comm.is_main_process() else True
        batches = self.loader.batches(plan, self.transform)
        training = model.training
        model.eval()
        try:
            width = model(torch.zeros(1, 3, *self.transform.output_size, device=self.device)).shape[
                1
            ]
            embeddings = torch.zeros(len(paths), width, device=self.device)
            with autocast(self.device, dtype):
                bar = tqdm(batches, "Embedding", len(plan), leave=False, disable=quiet)
                for images, start in zip(bar, starts, strict=True):
                    found = flip_averaged(model, images.permute(0, 3, 1, 2).float(), flip)
                    embeddings[start : start + len(found)] = found
        finally:
            batches.close()
            model.train(training)
        return sum_over_ranks(embeddings)
