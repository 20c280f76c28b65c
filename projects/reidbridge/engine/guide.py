"""MODEL.GUIDE: a model that training learns from, and that the verdict must beat."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from reidbridge.checkpoint.format import Progress
from reidbridge.clustering.constraints import drawn_together
from reidbridge.clustering.linking import camera_centred
from reidbridge.config import CfgNode
from reidbridge.data.crops import thinned
from reidbridge.data.pool import Pool
from reidbridge.deploy.embedder import Embedder
from reidbridge.deploy.exporters.onnx_graph import graph_of
from reidbridge.deploy.exporters.splicing import spliceable
from reidbridge.deploy.joining import fit_guide
from reidbridge.deploy.runtimes.exported import open_session
from reidbridge.distributed import on_main
from reidbridge.engine.sites import Site
from reidbridge.errors import UserError
from reidbridge.modeling.losses.base import Guidance
from reidbridge.modeling.weights.files import State

_FIRST_SHARE = 0.8


class Guide:
    """It runs on the main rank, and every rank gets its rows.

    No checkpoint holds those rows, so --resume computes them again from the same model.
    """

    def __init__(self, site: Site, progress: Progress, device: torch.device) -> None:
        self.path, self.device = Path(site.cfg.MODEL.GUIDE).expanduser(), device
        self._site: tuple[str, Tensor] | None = None
        model_id = on_main(lambda: self._open(site))
        if progress.within_site and progress.guide != model_id:
            raise UserError(
                f"Cannot --resume with another guide: {self.path} is not the model that this run "
                "began with.\nRestore that one, or start afresh in another OUTPUT_DIR."
            )
        progress.guide = model_id

    def _open(self, site: Site) -> str:
        cfg = site.cfg
        self._embedder = Embedder(
            self.path, device=str(self.device), batch_size=cfg.TEST.IMS_PER_BATCH
        )
        self._embedder(thinned(site.current.paths, 8))  # which refuses a model that is fed wrongly
        if cfg.MODEL.JOIN_GUIDE:
            self._graph = self._spliceable(graph_of(self.path))
        return self._embedder.model_id

    def _spliceable(self, model: onnx.ModelProto) -> bytes:
        try:
            graph = spliceable(model, self._embedder.runtime.width).SerializeToString()
            open_session(graph, self.path, "cpu")
        except Exception as error:  # onnx's converter raises several kinds
            raise UserError(
                f"{self.path} cannot become part of another ONNX graph: {error}\n"
                "To learn from it without deploying it, set MODEL.JOIN_GUIDE False."
            ) from error
        return graph

    def __call__(self, paths: Sequence[str]) -> Tensor:
        """[N, G] unit-length rows on the device."""
        return torch.from_numpy(on_main(lambda: self._embedder(paths))).to(self.device)

    def rows(self, pool: Pool) -> Tensor:
        if self._site is None or self._site[0] != pool.pictures:
            self._site = pool.pictures, self(pool.paths)
        return self._site[1]

    def guidance(self, site: Site, epoch: int) -> Guidance:
        pool = site.current
        tracks = pool.tracks.with_lone_crops().numbers if pool.tracks else np.arange(len(pool))
        centred = camera_centred(self.rows(pool).cpu().numpy(), pool.cameras, tracks)
        if pool.known:  # or the guide would go on teaching what answers have overruled
            centred = drawn_together(centred, pool.known)
        rows = torch.from_numpy(centred).float().to(self.device)
        return Guidance(rows, guide_share(site.cfg, epoch))

    def distilled(self, site: Site, epoch: int) -> Guidance | None:
        """A joined guide only starts the model off: the two must make different mistakes."""
        return None if epoch and site.cfg.MODEL.JOIN_GUIDE else self.guidance(site, epoch)

    def fitted(self, pool: Pool, labels: np.ndarray, earlier: State | None) -> State:
        """The guide as it is joined to the model at the end of a site."""
        rows = self.rows(pool)
        return on_main(lambda: fit_guide(self._graph, rows, torch.from_numpy(labels), earlier))


def guide_share(cfg: CfgNode, epoch: int) -> float:
    """The guide's weight in an epoch, counted from 0. It fades as the model learns the site."""
    return _FIRST_SHARE * (1 - epoch / cfg.SOLVER.MAX_EPOCH) ** 0.5
