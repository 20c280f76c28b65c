"""Which sites a run visits, what it is scored on, and what it reports."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

from reidbridge.checkpoint.format import Checkpoint, Progress, SiteRecord
from reidbridge.checkpoint.resuming import check_changes_apply, check_same_run
from reidbridge.config import CfgNode
from reidbridge.data.batch_sizes import check_batch_size, group_size
from reidbridge.data.crops import Split, digest_of
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.scoring_set import ScoringSet, read_scoring_set
from reidbridge.distributed import on_main
from reidbridge.engine.sites import PlannedSite, Site, SiteReader
from reidbridge.errors import UserError
from reidbridge.modeling.losses.base import loss_heads


class Plan:
    """One site: DATASETS.TARGETS beside NAMES, or whichever of them is given.

    Args:
        cfg: the run's config.
        progress: where the run stands. The plan notes in it what data it read.
    """

    fixed_keys: tuple[str, ...] = ()  # further keys that --resume may not change,
    free_keys: tuple[str, ...] = ()  # and the exceptions among them

    def __init__(self, cfg: CfgNode, progress: Progress) -> None:
        self.cfg, self.progress = cfg, progress
        self.tests: dict[str, ScoringSet] = {}

    @classmethod
    def starting_point(cls, cfg: CfgNode) -> Checkpoint | None:
        """An earlier run that a fresh one continues."""
        return None

    @property
    def halves(self) -> int:
        """Into how many parts SOLVER.IMS_PER_BATCH divides: 2 if any site has a reference half."""
        return 2 if self.cfg.DATASETS.NAMES and self.cfg.DATASETS.TARGETS else 1

    @property
    def half_size(self) -> int:
        return self.cfg.SOLVER.IMS_PER_BATCH // self.halves

    @property
    def reference_period(self) -> int:
        """One step in so many has the reference half and the teacher. The rest are all current."""
        return 1

    @property
    def group_size(self) -> int:
        """The images that share a batch norm's statistics, or 0 for all."""
        return group_size(self.cfg, self.half_size)

    def check_config(self) -> None:
        self.check_trainable()
        if self.cfg.MODEL.BN.PER_DOMAIN and self.halves == 1:
            raise UserError(
                "MODEL.BN.PER_DOMAIN needs two domains, in DATASETS.NAMES and DATASETS.TARGETS.\n"
                "Name both, or turn it off as configs/parts/source_only.yml does."
            )
        self.check_teaching(self.cfg, teacher_learns=self.cfg.MODEL.TEACHER.MOMENTUM < 1)
        check_batch_size(self.cfg, self.halves, [self.cfg.DATALOADER.NUM_INSTANCE])

    def check_trainable(self) -> None:
        if not (self.cfg.DATASETS.NAMES or self.cfg.DATASETS.TARGETS):
            raise UserError(
                "Training needs data: labelled in DATASETS.NAMES, unlabelled in DATASETS.TARGETS, "
                "or both."
            )
        if not self.cfg.MODEL.LOSSES.NAME:
            raise UserError("Training needs a loss in MODEL.LOSSES.NAME.")

    def check_teaching(self, cfg: CfgNode, teacher_learns: bool) -> None:
        """Refuse a loss head of `cfg` that asks its teacher for what it cannot give."""
        for name, head in loss_heads(cfg).items():
            if head.needs_teacher == "reference" and self.halves == 1:
                raise UserError(f"{name} needs a reference half, and this run has none.")
            if head.needs_teachers_classes and cfg.DATASETS.TARGETS and not teacher_learns:
                raise UserError(
                    f"A frozen teacher knows no clusters, which {name} distils.\n"
                    "Let the teacher learn, or distil earlier classes only: see docs/reference.md."
                )

    @cached_property
    def itinerary(self) -> list[PlannedSite]:
        """The sites that the config names, finished or not."""
        labelled = PlannedSite(0, self.cfg, tuple(self.cfg.DATASETS.NAMES))
        if targets := tuple(self.cfg.DATASETS.TARGETS):
            source = labelled if labelled.entries else None
            return [PlannedSite(0, self.cfg, targets, unlabelled=True, source=source)]
        return [labelled]

    def remaining(self) -> list[PlannedSite]:
        return [planned for planned in self.itinerary if planned.number >= self.progress.site]

    def check_resume(self, saved: Checkpoint) -> None:
        """Refuse a config that does not go on with `saved`. Follow finished sites that moved."""
        check_same_run(saved.cfg, self.cfg, self.fixed_keys, self.free_keys)
        epochs = [planned.cfg.SOLVER.MAX_EPOCH for planned in self.remaining()]
        check_changes_apply(saved, self.cfg, epochs, self.free_keys)
        moved = saved.cfg.DATASETS.NAMES != self.cfg.DATASETS.NAMES
        for planned in self.itinerary:
            if planned.number < self.progress.site:
                record = self.progress.history[planned.number]
                if record.name != planned.name or (moved and planned.source):
                    SiteReader(self.progress).read(planned)
                    record.test = planned.name if record.test == record.name else record.test
                    record.name = planned.name

    def check_continues(self, earlier: Checkpoint) -> None:
        """Refuse a config that does not fit the run that `starting_point` gave."""

    def data_wanted(self) -> Iterator[tuple[str, Split]]:
        """The entries that the rest of the run reads, each with a split that it needs."""
        for planned in self.remaining():
            sources = planned.source.entries if planned.source else ()
            yield from ((name, "train") for name in (*sources, *planned.entries))
        yield from ((name, "query") for name in self.cfg.DATASETS.TESTS)

    def read_tests(self) -> None:
        """Fill `tests` with every set that the run is scored on."""
        self.tests = {name: read_test(name) for name in dict.fromkeys(self.cfg.DATASETS.TESTS)}

    def read_sites(self, reader: SiteReader) -> list[Site]:
        """The sites still to be finished."""
        return [reader.read(planned) for planned in self.remaining()]

    def steps_per_epoch(self, site: Site) -> int:
        return site.cfg.SOLVER.ITERS_PER_EPOCH or max(1, len(site.current) // self.half_size)

    def effort(self, site: Site) -> float:
        """What a step costs there, compared with the run's other sites."""
        return 1

    def steps_left(self, site: Site) -> int:
        steps, progress = self.steps_per_epoch(site), self.progress
        done = progress.epoch * steps + progress.step if site.number == progress.site else 0
        return site.cfg.SOLVER.MAX_EPOCH * steps - done

    def length(self, sites: list[Site]) -> tuple[int, int]:
        """The epochs and the steps of the whole run, of which `sites` are not finished."""
        progress = self.progress
        left = sum(site.cfg.SOLVER.MAX_EPOCH for site in sites) - progress.epoch
        return progress.epochs + left, progress.iteration + sum(map(self.steps_left, sites))

    def tests_due(self) -> list[ScoringSet]:
        """The test sets to score at the site that the run is in."""
        return list(self.tests.values())

    def images_scored(self, site: Site) -> int:
        """In the test sets that will be due there."""
        there = copy(self)
        there.progress = replace(self.progress, site=site.number)
        return sum(len({*test.query, *test.gallery}) for test in there.tests_due())

    def describe(self, site: Site, record: SiteRecord) -> None:
        """Add to a finished site's record what `results` needs."""

    def results(self) -> dict[str, Any]:
        """What results.json holds, once a site is finished."""
        history = self.progress.history
        evidence = {record.name: record.evidence for record in history if record.evidence}
        optional = {
            "advice": history[-1].advice,
            "evidence": evidence,
            "retention": history[-1].retention,
            "guide": history[-1].guide_scores,
        }
        return {
            **{key: value for key, value in optional.items() if value},
            "datasets": history[-1].scores,
            "protocols": history[-1].protocols,
            "trained_on": digest_of("".join(record.pictures for record in history).encode()),
            "clustering": history[-1].clustering,
            "epochs": [record.epochs for record in history],
            "iteration": self.progress.iteration,
            "finished": not self.remaining(),
        }


def read_test(name: str) -> ScoringSet:
    return on_main(lambda: read_scoring_set(Entry(name)))
