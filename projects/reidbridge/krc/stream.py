"""The plan of a stream: its sites in order, their test sets, and the run that it may continue."""

import logging
import re
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from reidbridge.checkpoint.format import Checkpoint, Progress, SiteRecord
from reidbridge.checkpoint.resuming import INCIDENTAL_KEYS, first_intact
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.config import CfgNode, differences
from reidbridge.data.batch_sizes import check_batch_size
from reidbridge.data.crops import MissingSplit
from reidbridge.data.pool import Pool
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.scoring_set import ScoringSet, read_scoring_set
from reidbridge.distributed import on_main
from reidbridge.engine.plan import Plan, read_test
from reidbridge.engine.sites import PlannedSite, Site, SiteReader
from reidbridge.errors import UserError, some
from reidbridge.evaluation.evaluator import protocol
from reidbridge.krc import transfer
from reidbridge.krc.distillation import with_distillation
from reidbridge.krc.exemplars import ExemplarStore
from reidbridge.krc.first_run import as_stream, crops_still_there
from reidbridge.krc.per_site import site_configs
from reidbridge.krc.relations import FeatureReplayLoss
from reidbridge.krc.selection import build_selector
from reidbridge.modeling.losses.base import loss_heads

logger = logging.getLogger(__name__)

_REPLAY_PERIOD = 4  # steps
_NETWORK_KEYS = (
    "TRAINER",
    "MODEL.META_ARCHITECTURE",
    "MODEL.BACKBONE.",
    "MODEL.BN.PER_DOMAIN",
    "MODEL.HEADS.",
    "MODEL.PIXEL_",
    "MODEL.IDM.STAGE",
    "MODEL.IDM.MIXER",
    "MODEL.IDM.REDUCTION",
    "INPUT.SIZE_",
)


class StreamPlan(Plan):
    """DATASETS.NAMES and then TARGETS, one site at a time, after those of KRC.FROM_RUN."""

    fixed_keys = ("KRC.",)
    free_keys = ("KRC.FROM_RUN", "KRC.MEMORY_GATE", "KRC.PER_SITE", "KRC.SITE_TEST")

    def __init__(self, cfg: CfgNode, progress: Progress) -> None:
        super().__init__(cfg, progress)
        self.store = self._found_in = ExemplarStore(RunFolder(cfg.OUTPUT_DIR).path)
        self._site_tests: dict[int, ScoringSet] = {}
        # By site, the crops that exemplars are yet to be chosen from: a run of one site keeps none.
        self.candidates: dict[int, Pool] = {}

    @classmethod
    def starting_point(cls, cfg: CfgNode) -> Checkpoint | None:
        if not cfg.KRC.FROM_RUN:
            return None
        folder = _previous_folder(cfg)
        if not (files := folder.finished_checkpoints()):
            raise UserError(
                f"KRC.FROM_RUN: there is no {folder.final}.\n"
                "Name the OUTPUT_DIR of a finished run; finish a stopped one with --resume first."
            )
        earlier = as_stream(first_intact(files))
        earlier.progress.records = 0
        for record in earlier.progress.history:
            record.inherited = True
        return earlier

    @property
    def halves(self) -> int:
        reference, first = self.cfg.KRC.REFERENCE, len(self._inherited)
        if reference == "exemplars" and first:
            kept = any(site < first for *_, site in self.progress.exemplars)
            return 2 if kept or self.candidates else 1
        return 1 if reference == "none" else 2

    @property
    def reference_period(self) -> int:
        """Exemplars that only keep their embeddings need few steps, and the site gets the rest."""
        heads = loss_heads(with_distillation(self.cfg)).values()
        only_replays = {head for head in heads if head.needs_teacher} == {FeatureReplayLoss}
        is_plain = self.cfg.MODEL.META_ARCHITECTURE == "PairedBaseline" and not self.cfg.KRC.REFRESH
        return _REPLAY_PERIOD if only_replays and is_plain and self.halves == 2 else 1

    @property
    def group_size(self) -> int:
        """Where most batches have no halves, a group of the whole batch stays whole."""
        is_whole = self.cfg.MODEL.BN.GROUP_SIZE >= self.cfg.SOLVER.IMS_PER_BATCH
        return 0 if is_whole and self.reference_period > 1 else super().group_size

    def steps_per_epoch(self, site: Site) -> int:
        """With rare replay, more steps make up for those that exemplars share."""
        steps, period = super().steps_per_epoch(site), self.reference_period
        return steps + steps // period if site.number and period > 1 else steps

    @property
    def exemplars_drawn(self) -> int:
        """Of each identity in a batch."""
        return min(self.cfg.KRC.EXEMPLARS.PER_IDENTITY, self.cfg.DATALOADER.NUM_INSTANCE)

    def check_config(self) -> None:
        cfg, data = self.cfg, self.cfg.DATASETS
        self.check_trainable()
        # An unlabelled entry whose crops are listed may have grown since.
        names = [r.name for r in self._inherited if not (r.crops and r.name in data.TARGETS)]
        names += [*data.NAMES, *data.TARGETS]
        if repeated := [name for at, name in enumerate(names) if name in names[:at]]:
            raise _repeated_site(repeated[0], repeated[0])
        if cfg.KRC.REFERENCE == "source" and not (data.NAMES or cfg.KRC.FROM_RUN):
            raise UserError("KRC.REFERENCE source needs a labelled first site in DATASETS.NAMES.")
        if cfg.MODEL.BN.PER_DOMAIN:
            raise UserError(
                "One model serves every site of a stream. Set MODEL.BN.PER_DOMAIN False."
            )
        if cfg.KRC.FORWARD_TRANSFER and data.TARGETS:
            raise UserError("KRC.FORWARD_TRANSFER trains each site alone, so all must be labelled.")
        learns = cfg.KRC.REFRESH or cfg.MODEL.TEACHER.MOMENTUM < 1
        self.check_teaching(with_distillation(cfg), teacher_learns=learns)
        instances = [cfg.DATALOADER.NUM_INSTANCE]
        if cfg.KRC.REFERENCE == "exemplars":
            instances.append(self.exemplars_drawn)
        check_batch_size(cfg, 1 if cfg.KRC.REFERENCE == "none" else 2, instances)

    def check_continues(self, earlier: Checkpoint) -> None:
        folder = _previous_folder(self.cfg).path
        of_one_site = earlier.cfg.TRAINER == "SiteTrainer"
        free = (*INCIDENTAL_KEYS, *["TRAINER"] * of_one_site)
        if changed := differences(earlier.cfg, self.cfg, _NETWORK_KEYS, free):
            raise UserError(
                f"KRC.FROM_RUN: {folder} does not fit this config: {some(changed, 3)}.\n"
                "Use that run's config, or start a new stream from its weights with MODEL.WEIGHTS."
            )
        if self.cfg.KRC.REFERENCE == "exemplars" and of_one_site:
            self.candidates = on_main(lambda: crops_still_there(earlier.progress))
        elif self.cfg.KRC.REFERENCE == "exemplars" and not earlier.progress.exemplars:
            raise UserError(
                f"KRC.FROM_RUN: {folder} kept no exemplars. "
                f"Set KRC.REFERENCE {earlier.cfg.KRC.REFERENCE}."
            )
        self._found_in = ExemplarStore(folder)

    def check_resume(self, saved: Checkpoint) -> None:
        if moved := differences(saved.cfg, self.cfg, ["KRC.FROM_RUN"]):
            earlier = self.starting_point(self.cfg)
            if not earlier or earlier.progress.history != self._inherited:
                raise UserError(f"Cannot --resume from another run: {moved[0]}.")
        super().check_resume(saved)

    @property
    def _inherited(self) -> list[SiteRecord]:
        return [record for record in self.progress.history if record.inherited]

    @property
    def _site_names(self) -> list[str]:
        data = self.cfg.DATASETS
        return [*(record.name for record in self._inherited), *data.NAMES, *data.TARGETS]

    @cached_property
    def itinerary(self) -> list[PlannedSite]:
        data, first, names = self.cfg.DATASETS, len(self._inherited), self._site_names
        planned: list[PlannedSite] = []
        for number, (name, cfg) in enumerate(
            zip(names, site_configs(self.cfg, names), strict=True)
        ):
            source = planned[0] if number and cfg.KRC.REFERENCE == "source" else None
            visit = 1 + sum(re.sub(r" \(\d+\)$", "", other) == name for other in names[:number])
            unlabelled = name in data.TARGETS
            planned.append(PlannedSite(number, cfg, (name,), unlabelled, source, visit))
        return planned[first:]

    def read_tests(self) -> None:
        """DATASETS.TESTS, and each site's own test set for as long as it is on disk."""
        super().read_tests()
        named = {planned.number: planned.cfg.KRC.SITE_TEST for planned in self.itinerary}
        found = {
            number: self._earlier_test(record, named.get(number) or record.test)
            for number, record in enumerate(self.progress.history)
        }
        for planned in self.remaining():
            name = named[planned.number] or planned.entries[0]
            found[planned.number] = self.tests.get(name) or on_main(partial(_own_test, planned))
        # An entry of TESTS may spell a site's test set in another way.
        spelt = {test.fingerprint: test for test in self.tests.values()}
        self._site_tests = {
            number: spelt.get(test.fingerprint, test) for number, test in found.items() if test
        }
        self.tests |= {test.name: test for test in self._site_tests.values()}

    def _earlier_test(self, record: SiteRecord, name: str | None) -> ScoringSet | None:
        if not name:
            return None
        try:
            test = self.tests.get(name) or read_test(name)
        except UserError:
            logger.warning("The test set %s is gone, so that site is no longer scored.", name)
            return None
        if record.protocols.get(record.seen[-1] or "") not in (None, protocol(test, self.cfg.TEST)):
            logger.warning(
                "%s, or how it is scored, has changed since %s was learnt. Its new scores cannot "
                "show forgetting, and stay out of the matrix.",
                name,
                record.name,
            )
        return test

    def read_sites(self, reader: SiteReader) -> list[Site]:
        history, exemplars = self.progress.history, self.progress.exemplars
        on_main(lambda: self._found_in.check(exemplars))
        for number, record in enumerate(history):
            digests = [Path(file).stem for file, *_, site in exemplars if site == number]
            if number in self.candidates:
                digests = self.candidates[number].digests
            reader.check_not_tested(number, f"the exemplars of {record.name}", digests)
        sites = super().read_sites(reader)
        pictures = {record.pictures: record.name for record in history}
        for site in sites:
            build_selector(site.cfg)
            if pictures.setdefault(site.current.pictures, site.name) != site.name:
                raise _repeated_site(site.name, pictures[site.current.pictures])
        return sites

    def take_over_exemplars(self) -> None:
        """Copy those of KRC.FROM_RUN, so that this run's folder is whole."""
        if self._found_in is not self.store:
            self.store.copy_from(self._found_in, self.progress.exemplars)

    def effort(self, site: Site) -> float:
        """After the first site come the reference half and a teacher, which may learn too."""
        heads = loss_heads(with_distillation(self.cfg)).values()
        teacher = any(head.needs_teacher for head in heads) * (1 if self.cfg.KRC.REFRESH else 1 / 3)
        return self.halves * (1 + teacher / self.reference_period) if site.number else 1

    def tests_due(self) -> list[ScoringSet]:
        """All but those of the sites that are yet to come."""
        return [*self._seen().values(), *self._unseen()]

    def describe(self, site: Site, record: SiteRecord) -> None:
        seen = {number: test.name for number, test in self._seen().items()}
        record.test = seen.get(site.number)
        record.seen = [seen.get(number) for number in range(site.number + 1)]
        record.unseen = [test.name for test in self._unseen()]

    def results(self) -> dict[str, Any]:
        return super().results() | {"lifelong": transfer.summarise(self.progress.history)}

    def _seen(self) -> dict[int, ScoringSet]:
        return {at: test for at, test in self._site_tests.items() if at <= self.progress.site}

    def _unseen(self) -> list[ScoringSet]:
        of_sites = {test.name for test in self._site_tests.values()}
        return [test for test in self.tests.values() if test.name not in of_sites]


def _repeated_site(name: str, earlier: str) -> UserError:
    twice = "is repeated" if name == earlier else f"repeats the images of {earlier}"
    return UserError(
        f"The site {name} {twice}; its people would count as new ones.\n"
        "List each site once. With KRC.FROM_RUN, list the new sites only."
    )


def _own_test(planned: PlannedSite) -> ScoringSet | None:
    if planned.cfg.KRC.SITE_TEST:
        return read_scoring_set(Entry(planned.cfg.KRC.SITE_TEST))
    try:
        entry = Entry(planned.entries[0])
        return read_scoring_set(entry) if entry.is_split else None
    except MissingSplit:
        return None


def _previous_folder(cfg: CfgNode) -> RunFolder:
    path = Path(cfg.KRC.FROM_RUN).expanduser()
    inside = RunFolder(path.parent)
    return inside if path in (inside.final, inside.state) else RunFolder(path)
