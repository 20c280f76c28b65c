"""The trainer that goes from site to site (Algorithm 1)."""

import logging
import math
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from reidbridge.config import CfgNode, with_overrides
from reidbridge.data.inspection import ScoringSet
from reidbridge.data.pool import Pool
from reidbridge.data.sampler import batches_by_site
from reidbridge.distributed import on_main
from reidbridge.engine import sites
from reidbridge.engine.batch_sizes import check_batch_size
from reidbridge.engine.batches import Half, Purpose, generator
from reidbridge.engine.checkpoint import Checkpoint
from reidbridge.engine.sites import Site
from reidbridge.engine.trainer import SiteTrainer
from reidbridge.errors import UserError
from reidbridge.evaluation import Scores
from reidbridge.krc import stream, transfer
from reidbridge.krc.exemplars import ExemplarStore
from reidbridge.krc.gate import MemoryGate
from reidbridge.krc.losses import ONE_SIDED
from reidbridge.krc.pair import ModelPair
from reidbridge.modeling import PairedBaseline
from reidbridge.registry import EXEMPLAR_SELECTOR_REGISTRY, TRAINER_REGISTRY, lookup

logger = logging.getLogger(__name__)

_GATE_IMAGES = 2000  # at most, of the earlier sites and of the newest


@TRAINER_REGISTRY.register()
class KRCTrainer(SiteTrainer):
    """Visits DATASETS.NAMES and then TARGETS, one site at a time."""

    model: ModelPair

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg)
        self.store = ExemplarStore(self.folder.path)
        self.inherited_store: ExemplarStore | None = None
        self.site_tests: dict[int, ScoringSet] = {}

    def build_model(self, cfg: CfgNode) -> ModelPair:
        return ModelPair(cfg)

    @property
    def halves(self) -> int:
        return 1 if self.cfg.KRC.REFERENCE == "none" else 2

    def check_config(self) -> None:
        cfg, data = self.cfg, self.cfg.DATASETS
        if not (data.NAMES or (data.TARGETS and cfg.KRC.FROM_RUN)):
            raise UserError(
                "A stream starts with a labelled site in DATASETS.NAMES, or KRC.FROM_RUN."
            )
        if cfg.MODEL.BN.PER_DOMAIN:
            raise UserError(
                "One model serves every site of a stream. Set MODEL.BN.PER_DOMAIN False."
            )
        if cfg.KRC.FORWARD_TRANSFER and data.TARGETS:
            raise UserError("KRC.FORWARD_TRANSFER trains each site alone, so all must be labelled.")
        if cfg.KRC.DISTILLATION == "replay" and self.halves == 1:
            raise UserError("KRC.DISTILLATION replay needs a reference half. Set KRC.REFERENCE.")
        if data.TARGETS and not (cfg.KRC.REFRESH or cfg.KRC.DISTILLATION in (*ONE_SIDED, "none")):
            raise UserError(
                f"A frozen memory model knows no clusters, which {cfg.KRC.DISTILLATION} distils.\n"
                "Set KRC.REFRESH True, or KRC.DISTILLATION replay."
            )
        instances = [cfg.DATALOADER.NUM_INSTANCE]
        if cfg.KRC.REFERENCE == "exemplars":
            instances.append(self._exemplars_drawn)
        check_batch_size(cfg, self.halves, instances)

    def starting_point(self) -> Checkpoint | None:
        if not self.cfg.KRC.FROM_RUN:
            return None
        saved = stream.previous_run(self.cfg)
        for record in saved.progress.history:
            record["inherited"] = True
        self.inherited_store = ExemplarStore(stream.previous_folder(self.cfg).path)
        return saved

    @cached_property
    def stops(self) -> list[stream.Stop]:
        """The sites still to be finished."""
        inherited = [record["name"] for record in self.progress.history if record.get("inherited")]
        stops = stream.itinerary(self.cfg, inherited)
        return [stop for stop in stops if stop.number >= self.progress.site]

    def read_sites(self) -> list[Site]:
        history = self.progress.history
        on_main(lambda: (self.inherited_store or self.store).check(self.progress.exemplars))
        pictures = {record["pictures"]: record["name"] for record in history}
        source = None
        if history and self.stops and self.cfg.KRC.REFERENCE == "source":
            source = sites.read_pool(self.cfg, [history[0]["name"]])
        found = []
        for number, name, unlabelled, cfg in self.stops:
            self._selector(cfg)
            pool = sites.read_pool(cfg, [name], unlabelled)
            if pictures.setdefault(pool.pictures, name) != name:
                raise stream.repeated_site(name, pictures[pool.pictures])
            found.append(Site(number, name, cfg, pool, source))
            if not number and cfg.KRC.REFERENCE == "source":
                source = pool
        return found

    def read_tests(self) -> list[ScoringSet]:
        """DATASETS.TESTS, and each site's own test set for as long as it is on disk."""
        tests = {test.name: test for test in super().read_tests()}
        found = {}
        for number, record in enumerate(self.progress.history):
            if name := record.get("test"):
                try:
                    found[number] = tests.get(name) or sites.read_test(name)
                except UserError:
                    logger.warning(
                        "The test set %s is gone, so that site is no longer scored.", name
                    )
        for stop in self.stops:
            name = stop.cfg.KRC.SITE_TEST or stop.name
            if test := tests.get(name) or on_main(partial(stream.own_test, stop)):
                found[stop.number] = test
        # An entry of TESTS may spell a site's test set in another way.
        spelt = {test.fingerprint: test for test in tests.values()}
        self.site_tests = {
            number: spelt.get(test.fingerprint, test) for number, test in found.items()
        }
        return list((tests | {test.name: test for test in self.site_tests.values()}).values())

    def before_train(self) -> None:
        if other := self.inherited_store:
            on_main(lambda: self.store.copy_from(other, self.progress.exemplars))
        super().before_train()

    def reference(self, site: Site) -> Pool | None:
        if self.cfg.KRC.REFERENCE == "exemplars" and self.progress.exemplars:
            return self.store.pool(self.progress.exemplars)
        return site.source

    def reference_half(self, site: Site, pool: Pool, rng: np.random.Generator) -> Half:
        if site.source:
            return super().reference_half(site, pool, rng)
        instances = self._exemplars_drawn
        rows = batches_by_site(
            pool.labels, pool.origins, self.half_size // instances, instances, rng
        )
        return Half(pool, pool.labels, rows)

    def rate_factors(self, site: Site) -> dict[PairedBaseline, float]:
        trained = self.model.members if self.cfg.KRC.REFRESH else [self.model.working]
        return dict(zip(trained, (1.0, site.cfg.KRC.MEMORY_LR_FACTOR), strict=False))

    def start_site(self, site: Site) -> None:
        """The last site's pair was scored and saved as it was; only now is it blended."""
        remembered = sum(record["had_memory"] for record in self.progress.history)
        self.model.consolidate(1 / (remembered + 1) if self.cfg.KRC.MODEL_CONSOLIDATION else 1)
        super().start_site(site)
        if site.number and self.cfg.KRC.DISTILLATION != "none":
            self.model.remember()

    def evaluate(self, tests: list[ScoringSet] | None = None) -> dict[str, Scores]:
        """Score all but the sites that are yet to come."""
        return super().evaluate(
            [*self._seen().values(), *self._unseen()] if tests is None else tests
        )

    def finish_site(self, site: Site) -> dict[str, Any]:
        if self.cfg.KRC.MEMORY_GATE:
            self._fit_gate(site)
        record = super().finish_site(site)
        if self.cfg.KRC.REFERENCE == "exemplars":
            self._keep_exemplars(site)
        seen = {number: test.name for number, test in self._seen().items()}
        alone = self.cfg.KRC.FORWARD_TRANSFER and site.number and site.number in seen
        return record | {
            "pictures": site.current.pictures,
            "test": seen.get(site.number),
            "seen": [seen.get(number) for number in range(site.number + 1)],
            "unseen": [test.name for test in self._unseen()],
            "had_memory": self.model.memory is not None,
            "alone": self._train_alone(site, seen[site.number]) if alone else None,
        }

    def results(self) -> dict[str, Any]:
        return super().results() | {"lifelong": transfer.summarise(self.progress.history)}

    @property
    def _exemplars_drawn(self) -> int:
        """Of each identity in a batch."""
        return min(self.cfg.KRC.EXEMPLARS.PER_IDENTITY, self.cfg.DATALOADER.NUM_INSTANCE)

    def _seen(self) -> dict[int, ScoringSet]:
        return {n: test for n, test in self.site_tests.items() if n <= self.progress.site}

    def _unseen(self) -> list[ScoringSet]:
        of_sites = {test.name for test in self.site_tests.values()}
        return [test for test in self.tests if test.name not in of_sites]

    def _selector(self, cfg: CfgNode) -> Any:
        return lookup(
            EXEMPLAR_SELECTOR_REGISTRY, cfg.KRC.EXEMPLARS.SELECTOR, "KRC.EXEMPLARS.SELECTOR"
        )(cfg)

    def _fit_gate(self, site: Site) -> None:
        memory, earlier = self.model.memory, self.reference(site)
        if memory is None or earlier is None:
            return
        sides = [
            self.extract(memory, pool.paths[:: math.ceil(len(pool) / _GATE_IMAGES)])
            for pool in (earlier, site.current)
        ]
        self.model.gate = on_main(lambda: MemoryGate.telling_apart(*sides)).to(self.device)

    def _keep_exemplars(self, site: Site) -> None:
        """At an unlabelled site, the last epoch's clusters stand in for identities."""
        labelled = np.flatnonzero(self.labels >= 0)
        embeddings = F.normalize(self.embed(self.model.working, site.current))[labelled]
        rng = generator(site.cfg, Purpose.EXEMPLARS, site.number)

        def keep() -> list[Any]:
            chosen = self._selector(site.cfg)(embeddings, self.labels[labelled], rng)
            rows = labelled[torch.as_tensor(chosen).cpu().numpy()]
            return self.store.add(
                site.number, site.current, rows, self.labels[rows] + self.first_class(site)
            )

        self.progress.exemplars += on_main(keep)

    def _train_alone(self, site: Site, test: str) -> Scores:
        """The baseline of Eq. 12: the site's own schedule, from the stream's starting weights."""
        overrides = {
            "OUTPUT_DIR": str(self.folder.path / "alone" / f"site{site.number + 1}"),
            "DATASETS.NAMES": [site.name],
            "DATASETS.TESTS": [test],
            "SOLVER.IMS_PER_BATCH": self.half_size,
            "TRAINER": "SiteTrainer",
            "TEST.SAMPLES": 0,
        }
        cfg = with_overrides(site.cfg, [part for pair in overrides.items() for part in pair])
        return SiteTrainer(cfg).train(resume=True)["datasets"][test]
