"""The checkpoint format; docs/reference.md describes it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from reidbridge.config import CfgNode, parse_config
from reidbridge.data.crops import digest_of
from reidbridge.data.pool import Listed
from reidbridge.errors import IMPORT_ADVICE, UserError, some
from reidbridge.files import atomic_write, check_version
from reidbridge.modeling.weights.files import State, member_state, read_weight_file

CHECKPOINT_VERSION = 3


@dataclass
class SiteRecord:
    """What a run remembers of a finished site. Test sets go by the names that they had then."""

    name: str
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # by test set
    protocols: dict[str, str] = field(default_factory=dict)  # digests of what each score measured
    clustering: dict[str, float] = field(default_factory=dict)
    evidence: dict[str, Any] = field(default_factory=dict)  # from its held-out tracks
    guide_scores: dict[str, dict[str, float]] | None = None  # by test set, if it had a guide
    retention: dict[str, dict[str, Any]] = field(default_factory=dict)  # by earlier site
    advice: str = ""  # on whether to deploy the model
    # Its training crops, labelled with their last classifier rows, and its held-out ones.
    crops: list[Listed] = field(default_factory=list)
    held_out: list[Listed] = field(default_factory=list)
    track_scores: list[float] = field(default_factory=list)  # of its held-out tracks, at its end
    epochs: int | None = None
    pictures: str = ""  # a digest of its training images
    test: str | None = None  # its own test set
    seen: list[str | None] = field(default_factory=list)  # the test set of each site so far
    unseen: list[str] = field(default_factory=list)
    had_memory: bool = False  # whether an earlier model taught there
    alone: dict[str, float] | None = None  # its scores when it is trained on by itself
    inherited: bool = False  # from an earlier run
    extra: dict[str, Any] = field(default_factory=dict)  # for users' own trainers

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> "SiteRecord":
        known = {each.name for each in fields(cls)}
        record = cls(**{name: value for name, value in stored.items() if name in known})
        record.crops, record.held_out = map(_listing, (record.crops, record.held_out))
        record.extra |= {name: value for name, value in stored.items() if name not in known}
        return record


@dataclass
class Progress:
    """Where a run stands. Every random draw derives from SEED and this position."""

    site: int = 0  # finished sites
    epoch: int = 0  # finished epochs of the site
    step: int = 0  # finished steps of the epoch
    iteration: int = 0  # steps since the first site
    records: int = 0  # lines of metrics.json
    classes: int = 0  # classifier rows of the finished sites
    labels: Tensor | None = None  # of the site's images, from 0; None before the site starts
    clustering: dict[str, float] = field(default_factory=dict)  # statistics of those labels
    labeller: dict[str, Any] = field(default_factory=dict)  # the state of what gave them
    before: list[float] = field(default_factory=list)  # its held-out tracks' first scores
    # The site's crops, with the labels of their pools, and those of a source.
    crops: list[Listed] = field(default_factory=list)
    held_out: list[Listed] = field(default_factory=list)
    source: list[Listed] = field(default_factory=list)
    pinned: list[int] = field(default_factory=list)  # the sites that are read by their listings
    forgotten: list[str] = field(default_factory=list)  # the `tombstone` of each erased picture
    guide: str = ""  # the id of MODEL.GUIDE
    fingerprints: dict[int, str] = field(default_factory=dict)  # of each site's data
    left_out: dict[int, list[str]] = field(default_factory=dict)  # its test images, by digest
    held_out_tracks: dict[int, list[int]] = field(default_factory=dict)  # by their numbers
    history: list[SiteRecord] = field(default_factory=list)
    # The images kept of finished sites: file, classifier row, camera and site.
    exemplars: list[tuple[str, int, int, int]] = field(default_factory=list)
    # The entry and identity behind each classifier row that has one.
    people: dict[int, tuple[str, str]] = field(default_factory=dict)
    erased: list[int] = field(default_factory=list)  # the classifier rows of forgotten people
    sitting_out: list[int] = field(default_factory=list)  # their images at the site, by number

    @property
    def within_site(self) -> bool:
        return self.labels is not None

    @property
    def epochs(self) -> int:
        """Finished since the first site."""
        return sum(record.epochs or 0 for record in self.history) + self.epoch

    def start_site(self, first_class: int, people: Iterable[tuple[str, str]]) -> None:
        """The classifier's rows from `first_class` on now stand for these."""
        self.people = {row: who for row, who in self.people.items() if row < first_class}
        self.people.update(enumerate(people, first_class))
        self.erased = [row for row in self.erased if row < first_class]

    def set_erased_aside(self, first_class: int) -> None:
        """Within a site, keep the images of people who were forgotten since out of training."""
        assert self.labels is not None
        own = [row - first_class for row in self.erased if row >= first_class]
        theirs = torch.isin(self.labels, torch.tensor(own, dtype=torch.int64))
        self.labels = self.labels.masked_fill(theirs, -1)
        self.sitting_out += theirs.nonzero().flatten().tolist()
        if self.clustering:  # which gives those rows to others in the next epoch
            self.erased = [row for row in self.erased if row < first_class]

    def finish_site(self, record: SiteRecord, classes: int) -> None:
        self.history.append(record)
        self.site, self.epoch, self.classes = self.site + 1, 0, classes
        self.labels, self.clustering, self.labeller, self.before = None, {}, {}, []
        self.sitting_out, self.crops, self.held_out = [], [], []

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> "Progress":
        found = replace(cls(**stored), history=[*map(SiteRecord.parse, stored["history"])])
        listings = map(_listing, (found.crops, found.held_out, found.source))
        found.crops, found.held_out, found.source = listings
        return found


def tombstone(digest: str) -> str:
    """What is kept of an erased picture, so that no run takes it up again."""
    return digest_of(f"forgotten {digest}".encode())


def _listing(stored: list[Any]) -> list[Listed]:
    return [*map(Listed._make, stored)]


def _plain(record: Any) -> dict[str, Any]:
    """For `torch.load(weights_only=True)`, which takes no classes of ours."""
    stored = dict(vars(record))
    for name in stored.keys() & {"crops", "held_out", "source"}:
        stored[name] = [*map(tuple, stored[name])]
    if "history" in stored:
        stored["history"] = [*map(_plain, stored["history"])]
    return stored


@dataclass
class Checkpoint:
    kind: str  # of `ReIDModel`
    model: State
    cfg: CfgNode
    progress: Progress
    solver: dict[str, Any] | None = None  # optimiser, scaler and moving average, within a site
    guide: State | None = None  # a guide that is joined to the model

    @property
    def resumable(self) -> bool:
        """False for the file to pass on, which knows nothing of the data."""
        return bool(self.progress.fingerprints)

    def save(self, path: Path) -> None:
        content = {
            "format": "reidbridge",
            "format_version": CHECKPOINT_VERSION,
            "kind": self.kind,
            "model": {name: value.cpu() for name, value in self.model.items()},
            "config": self.cfg.dump(),
            "progress": _plain(self.progress),
            "solver": self.solver,
            "guide": self.guide,
        }
        with atomic_write(path) as file:
            try:
                torch.save(content, file)
            except RuntimeError as error:  # after a full disk, torch fails again as it closes
                raise error.__context__ or error from None

    def restore(self, model: nn.Module) -> None:
        """Load a model of the same config exactly. Loss heads' state counts within a site only."""
        found = model.load_state_dict(self.model, strict=False)
        if unfit := [
            name
            for name in (*found.missing_keys, *found.unexpected_keys)
            if self.progress.within_site or not of_loss_head(name)
        ]:
            raise UserError(
                f"The checkpoint does not fit the model, in {some(unfit, 3)}.\n"
                "Use the version of your --import modules that the run was started with."
            )

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        return cls.require(read_weight_file(path), path)

    @classmethod
    def require(cls, content: dict[str, Any], path: Path) -> "Checkpoint":
        checkpoint = cls.parse(content, path)
        if checkpoint is None:
            raise UserError(
                f"{path} was not written by reidbridge, so it holds no config.\n"
                f"{IMPORT_ADVICE}\nfast-reid's weights can be scored or trained on with "
                "reidbridge train --config-file CONFIG MODEL.WEIGHTS FILE."
            )
        return checkpoint

    @classmethod
    def parse(cls, content: dict[str, Any], path: Path) -> "Checkpoint | None":
        """None for another program's file."""
        if content.get("format") != "reidbridge":
            return None
        check_version(content["format_version"], CHECKPOINT_VERSION, path)
        model, progress = content["model"], Progress.parse(content["progress"])
        # Version 1 has two kinds, and does not name them.
        kind = content.get("kind") or ("pair" if member_state(model, "working") else "single")
        cfg = parse_config(content["config"])
        return cls(kind, model, cfg, progress, content["solver"], content.get("guide"))


def without_loss_memories(model: nn.Module) -> State:
    memories = {name for name, _ in model.named_buffers() if of_loss_head(name)}
    return {name: value for name, value in model.state_dict().items() if name not in memories}


def of_loss_head(name: str) -> bool:
    return "losses" in name.split(".")[:2]
