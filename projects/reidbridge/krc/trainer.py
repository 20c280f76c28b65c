"""The trainer that goes from site to site (Algorithm 1)."""

import logging
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from reidbridge.checkpoint.format import SiteRecord
from reidbridge.config import CfgNode, with_overrides
from reidbridge.data.batches import Half, Purpose, generator
from reidbridge.data.crops import thinned
from reidbridge.data.pool import Pool
from reidbridge.data.sampler import batches_by_site
from reidbridge.distributed import on_main
from reidbridge.engine.sites import Site
from reidbridge.engine.trainer import SiteTrainer
from reidbridge.evaluation.scoring import Scores
from reidbridge.krc import transfer
from reidbridge.krc.gate import MemoryGate
from reidbridge.krc.pair import ModelPair
from reidbridge.krc.selection import build_selector
from reidbridge.krc.stream import StreamPlan
from reidbridge.registry import TRAINER_REGISTRY

logger = logging.getLogger(__name__)

_GATE_IMAGES = 2000  # at most, of the earlier sites and of the newest


@TRAINER_REGISTRY.register()
class KRCTrainer(SiteTrainer):
    """Visits DATASETS.NAMES and then TARGETS, one site at a time.

    Args:
        cfg: the run's config. The keys under KRC choose its reference half and its teacher.
    """

    model: ModelPair
    plan: StreamPlan
    plan_type = StreamPlan

    def build_model(self, cfg: CfgNode) -> ModelPair:
        return ModelPair(cfg)

    def before_train(self) -> None:
        on_main(self.plan.take_over_exemplars)
        for number, pool in self.plan.candidates.items():
            self._keep_exemplars(self.cfg, number, pool, pool.labels)
        super().before_train()

    def after_train(self) -> None:
        super().after_train()
        logger.info("%s", transfer.describe(self.plan.results()["lifelong"]))

    def reference(self, site: Site) -> Pool | None:
        rehearses = self.cfg.KRC.REFERENCE == "exemplars" and self.plan.halves == 2
        if rehearses and self.progress.exemplars:
            return self.plan.store.pool(self.progress.exemplars)
        return site.source

    def reference_half(self, site: Site, pool: Pool, rng: np.random.Generator) -> Half:
        if site.source:
            return super().reference_half(site, pool, rng)
        instances = self.plan.exemplars_drawn
        rows = batches_by_site(
            pool.labels, pool.origins, self.plan.half_size // instances, instances, rng
        )
        return Half(pool, pool.labels, rows)

    def start_site(self, site: Site) -> None:
        """The last site's pair was scored and saved as it was; only now is it blended."""
        remembered = sum(record.had_memory for record in self.progress.history)
        self.model.consolidate(1 / (remembered + 1) if self.cfg.KRC.MODEL_CONSOLIDATION else 1)
        super().start_site(site)

    def is_taught(self, site: Site) -> bool:
        return site.number > 0

    def finish_site(self, site: Site) -> SiteRecord:
        had_memory = self.model.memory is not None
        if share := self.cfg.KRC.MERGE:
            # The memory model counts for as much of its share as it has taught of the steps.
            self.model.consolidate(1 - share / self.plan.reference_period)
        elif self.cfg.KRC.MEMORY_GATE:
            self._fit_gate(site)
        record = super().finish_site(site)
        record.had_memory = had_memory
        if self.cfg.KRC.REFERENCE == "exemplars":
            self._keep_exemplars(site.cfg, site.number, site.current, self.classes(site))
        if self.cfg.KRC.FORWARD_TRANSFER and site.number and record.test:
            record.alone = self._train_alone(site, record.test)
        return record

    def _fit_gate(self, site: Site) -> None:
        memory, earlier = self.model.memory, self.reference(site)
        if memory is None or earlier is None:
            return
        sides = [
            self.extract(memory, thinned(pool.paths, _GATE_IMAGES))
            for pool in (earlier, site.current)
        ]
        self.model.gate = on_main(lambda: MemoryGate.telling_apart(*sides)).to(self.device)

    def _keep_exemplars(self, cfg: CfgNode, site: int, pool: Pool, classes: np.ndarray) -> None:
        """At an unlabelled site, the last epoch's clusters stand in for identities."""
        labelled = np.flatnonzero(classes >= 0)
        embeddings = F.normalize(self.embed(self.model.working, pool))[labelled]
        labels = classes[labelled] - classes[labelled].min()
        rng = generator(cfg, Purpose.EXEMPLARS, site)

        def keep() -> list[Any]:
            chosen = build_selector(cfg)(embeddings, labels, rng)
            rows = labelled[torch.as_tensor(chosen).cpu().numpy()]
            return self.plan.store.add(site, pool, rows, classes[rows])

        self.progress.exemplars += on_main(keep)

    def _train_alone(self, site: Site, test: str) -> Scores:
        """The baseline of Eq. 12: the site's own schedule, from the stream's starting weights."""
        overrides = {
            "OUTPUT_DIR": str(self.folder.path / "alone" / f"site{site.number + 1}"),
            "DATASETS.NAMES": [site.name],
            "DATASETS.TESTS": [test],
            "SOLVER.IMS_PER_BATCH": self.plan.half_size,
            "TRAINER": "SiteTrainer",
            "TEST.SAMPLES": 0,
        }
        cfg = with_overrides(site.cfg, [part for pair in overrides.items() for part in pair])
        return SiteTrainer(cfg).train(resume=True)["datasets"][test]
