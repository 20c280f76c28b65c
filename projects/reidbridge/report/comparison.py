"""Runs in groups that differ only in their seeds, with each group's scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from reidbridge.config.choices import leaves
from reidbridge.errors import UserError, some, suggest
from reidbridge.report.run import Run

# No score depends on these.
_IGNORED = (
    "SEED",
    "OUTPUT_DIR",
    "CUDNN_BENCHMARK",
    "DATALOADER.CACHE_GB",
    "DATALOADER.NUM_WORKERS",
    "MODEL.COMPILE",
    "MODEL.DEVICE",
    "VERSION",
    "SOLVER.CHECKPOINT_PERIOD",
    "SOLVER.CHECKPOINTS_KEPT",
    "TEST.EVAL_PERIOD",
    "TEST.IMS_PER_BATCH",
    "TEST.SAMPLES",
)
_MOST_KEYS_IN_A_NAME = 4


class Score(NamedTuple):
    mean: float
    deviation: float | None  # of the sample; None for one run

    @classmethod
    def of(cls, values: Sequence[float]) -> "Score":
        return cls(fmean(values), stdev(values) if len(values) > 1 else None)

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + ("" if self.deviation is None else f" ± {self.deviation:.1f}")


@dataclass
class Group:
    name: str
    runs: list[Run]

    @property
    def scores(self) -> dict[str, Score]:
        """By column. Those that every run has."""
        each = [dict(_scores(run)) for run in self.runs]
        shared = [column for column in each[0] if all(column in found for found in each)]
        return {column: Score.of([found[column] for found in each]) for column in shared}

    def gains(self, baseline: "Group") -> dict[str, Score]:
        """By column, over the seeds that both have, each run less the baseline's of its seed."""
        theirs = {run.cfg.SEED: dict(_scores(run)) for run in baseline.runs}
        pairs = [(dict(_scores(r)), theirs[r.cfg.SEED]) for r in self.runs if r.cfg.SEED in theirs]
        shared = self.scores.keys() & baseline.scores.keys() if pairs else ()
        return {column: Score.of([a[column] - b[column] for a, b in pairs]) for column in shared}


class Comparison:
    """Reads the runs.

    Args:
        names: one for each group, in place of the keys that tell them apart.
        baseline: the group that the others are set against, by name or by its row from 1.

    Attributes:
        groups: in the order of their first runs.
        notes: what a reader of the table must know.
    """

    def __init__(
        self, paths: Sequence[Path], names: Sequence[str] = (), baseline: str | None = None
    ) -> None:
        self.notes: list[str] = []
        runs = self._scored([Run(path) for path in {p.resolve(): p for p in paths}.values()])
        self.data = self._versions_of_tests(runs)
        alike: dict[str, list[Run]] = defaultdict(list)
        for run in runs:
            alike[repr(sorted(self._traits(run).items()))].append(run)
        keys = self._naming_keys([self._traits(members[0]) for members in alike.values()])
        self.groups = [Group(self._name(members[0], keys), members) for members in alike.values()]
        if names:
            self._rename(names)
        self.baseline = None if baseline is None else self._group_called(baseline)
        self.columns = [*dict.fromkeys(column for group in self.groups for column in group.scores)]
        for group in self.groups:
            if len({run.cfg.SEED for run in group.runs}) < len(group.runs):
                self.notes.append(
                    f"Some of {_listed(group.runs)} share a SEED, so their deviation is too low."
                )

    def is_best(self, group: Group, column: str) -> bool:
        means = {id(g): g.scores[column].mean for g in self.groups if column in g.scores}
        return len(means) > 1 and means.get(id(group)) == max(means.values())

    def _rename(self, names: Sequence[str]) -> None:
        if len(names) != len(self.groups):
            raise UserError(
                f"--names has {len(names)} names for {len(self.groups)} groups: "
                f"{some([group.name for group in self.groups])}."
            )
        for group, name in zip(self.groups, names, strict=True):
            group.name = name

    def _group_called(self, name: str) -> Group:
        known = {str(row): group for row, group in enumerate(self.groups, 1)}
        known |= {group.name: group for group in self.groups}
        if name not in known:
            raise UserError(f"--baseline {name} is no group. {suggest(name, known)}")
        return known[name]

    def _scored(self, runs: list[Run]) -> list[Run]:
        scored = [run for run in runs if run.finished and any(_scores(run))]
        if not scored:
            raise UserError(f"No finished run with scores is among {_listed(runs)}.")
        if left_out := [run for run in runs if run not in scored]:
            self.notes.append(f"Left out as unfinished or without scores: {_listed(left_out)}.")
        return scored

    def _versions_of_tests(self, runs: list[Run]) -> dict[Run, dict[str, str]]:
        """For each run, a number for each test set whose name stands for several."""
        found: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            for test, digest in run.results.get("protocols", {}).items():
                found[test][digest].append(run)
            if digest := run.results.get("trained_on"):
                data = run.cfg.DATASETS
                found[f"training on {' + '.join([*data.NAMES, *data.TARGETS])}"][digest].append(run)
        versions: dict[Run, dict[str, str]] = {run: {} for run in runs}
        for test, by_digest in found.items():
            for number, members in enumerate(by_digest.values() if len(by_digest) > 1 else (), 1):
                for run in members:
                    versions[run][f"data of {test}"] = f"#{number}"
            if len(by_digest) > 1:
                self.notes.append(
                    f"The runs were trained or scored on different data: {test} had other images, "
                    f"labels or scoring keys in {'; '.join(map(_listed, by_digest.values()))}."
                )
        if len({frozenset(run.results["datasets"]) for run in runs}) > 1:
            self.notes.append("The runs were scored on different data: their test sets differ.")
        if len(runs) > 1 and (unknown := [run for run in runs if not run.results.get("protocols")]):
            self.notes.append(f"No digest says which data scored {_listed(unknown)}.")
        return versions

    def _traits(self, run: Run) -> dict[str, str]:
        settings = {key: _shown(value) for key, value in leaves(run.cfg) if key not in _IGNORED}
        return settings | self.data[run]

    def _naming_keys(self, groups: list[dict[str, str]]) -> list[str]:
        """Those that differ, or if they are many, a few that tell all the groups apart."""

        def kinds(keys: list[str]) -> int:
            return len({tuple(map(traits.get, keys)) for traits in groups})

        differing = [key for key in sorted(set().union(*groups)) if kinds([key]) > 1]
        if len(differing) <= _MOST_KEYS_IN_A_NAME:
            return differing
        chosen: list[str] = []
        while kinds(chosen) < len(groups):
            chosen.append(max(differing, key=lambda key: kinds([*chosen, key])))
        if others := [key for key in differing if key not in chosen]:
            self.notes.append(f"The groups also differ in {', '.join(others)}.")
        return chosen

    def _name(self, run: Run, keys: list[str]) -> str:
        traits = self._traits(run)
        return ", ".join(f"{key} {traits[key]}" for key in keys if key in traits) or "All runs"


def _scores(run: Run) -> Iterator[tuple[str, float]]:
    for test, found in run.results["datasets"].items():
        yield from ((f"{test} {metric}", found[metric]) for metric in ("mAP", "Rank-1"))
    for site, found in run.results.get("evidence", {}).items():
        yield f"{site} held-out tracks", found["after"]
    if stream := run.results.get("lifelong", {}).get("mAP"):
        summary = {
            "Seen average mAP": stream["seen_average"][-1],
            "Unseen average mAP": stream["unseen_average"][-1],
            "BWT": stream["BWT"],
        }
        yield from ((name, value) for name, value in summary.items() if value is not None)


def _shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return '""' if value == "" else str(value)


def _listed(runs: list[Run]) -> str:
    return some([run.folder.path for run in runs])
