"""The files of OUTPUT_DIR, and who may write them."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import yaml

from reidbridge.config import CfgNode, parse_config
from reidbridge.errors import UserError
from reidbridge.files import check_version, write_bytes
from reidbridge.outputs import OutputKind

RUN_FOLDER_VERSION = 1
_PERIODIC = re.compile(r"model_(\d{7,})\.pth")
_LOCK_WAIT_SECONDS = 15  # the processes of a killed run take a moment to notice


def _is_stored_config(path: Path) -> bool:
    """A whole config as it was dumped, with no comment or layout of a user's, and in use here."""
    text, folder = path.read_text("utf-8"), RunFolder(path.parent)
    tree = yaml.safe_load(text)
    used = any(file.exists() for file in (folder.log, folder.metrics, folder.results))
    return used and {"VERSION", "TRAINER"} <= tree.keys() and yaml.safe_dump(tree) == text


def _starts_with_a_record(path: Path) -> bool:
    """One record, or one in each line, of which the last may be cut off."""
    record, _ = json.JSONDecoder().raw_decode(path.read_text("utf-8"))
    return "format_version" in record


_CONFIG = OutputKind("the config that a run stored here", (".yaml",), _is_stored_config)
_RECORDS = OutputKind("a run's record", (".json",), _starts_with_a_record)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.log = self.path / "log.txt"
        self.metrics = self.path / "metrics.json"
        self.results = self.path / "results.json"
        self.final = self.path / "model_final.pth"
        self.state = self.path / "run_state.pth"
        self.report = self.path / "report.html"
        self.retrievals = self.path / "samples" / "retrievals.json"
        self.clusters = self.path / "samples" / "clusters.json"

    def checkpoint(self, iteration: int) -> Path:
        return self.path / f"model_{iteration:07d}.pth"

    def _periodic(self) -> list[int]:
        matches = (_PERIODIC.fullmatch(file.name) for file in self.path.glob("model_*.pth"))
        return sorted(int(match[1]) for match in matches if match)

    def finished_checkpoints(self) -> list[Path]:
        """What a finished run leaves, the most complete first."""
        return [file for file in (self.state, self.final) if file.exists()]

    def checkpoints(self) -> list[Path]:
        """Every checkpoint, the best to resume from first."""
        return [*map(self.checkpoint, reversed(self._periodic())), *self.finished_checkpoints()]

    def keep_newest(self, count: int, iteration: int) -> None:
        """Of the periodic checkpoints up to `iteration`. Any later one is damaged."""
        written = [number for number in self._periodic() if number <= iteration]
        for number in written[:-count] if count else []:
            self.checkpoint(number).unlink()

    def check_writable(self, cfg: CfgNode) -> None:
        """Refuse a folder in which a run of `cfg` would replace a file that no run wrote."""
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise UserError(f"Cannot write to {self.path}. Choose another OUTPUT_DIR.")
        if not self._holds_config(cfg):
            _CONFIG.check(self.config)
        for file in (self.metrics, self.results, self.retrievals, self.clusters):
            _RECORDS.check(file)

    def write_config(self, cfg: CfgNode) -> None:
        self.check_writable(cfg)
        if not self._holds_config(cfg):
            write_bytes(self.config, cfg.dump().encode())

    def _holds_config(self, cfg: CfgNode) -> bool:
        with suppress(Exception):  # the file may be anything
            text = self.config.read_text("utf-8")
            return "VERSION" in yaml.safe_load(text) and parse_config(text).dump() == cfg.dump()
        return False

    @property
    def has_trained(self) -> bool:
        """Whether the results are a training run's, and not those of --eval-only."""
        _RECORDS.check(self.results)
        return "clustering" in read_record(self.results)

    def for_scores(self, cfg: CfgNode) -> "RunFolder":
        """Where --eval-only writes: here, or in eval/ if the files here are anything else's."""
        with suppress(UserError):
            self.check_writable(cfg)
            if not (self.metrics.exists() or self.checkpoints() or self.has_trained):
                return self
        inner = RunFolder(self.path / "eval")
        if inner.metrics.exists():
            raise UserError(f"{inner.path} holds a run of its own. Choose another OUTPUT_DIR.")
        return inner

    def mark_unfinished(self) -> None:
        """A run goes on here, so any results are those of an earlier model."""
        if self.has_trained:
            write_record(self.results, read_record(self.results) | {"finished": False})
        else:
            self.results.unlink(missing_ok=True)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. The system frees the lock however this process ends."""
        lock = filelock.FileLock(self.path / ".lock", _LOCK_WAIT_SECONDS)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = lock.acquire()
        except filelock.Timeout as error:
            raise UserError(
                f"Another process is training in {self.path}. Stop it, or change OUTPUT_DIR."
            ) from error
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another OUTPUT_DIR."
            ) from error
        with held:
            yield


def write_record(path: Path, record: dict[str, Any]) -> None:
    content = json.dumps(record | {"format_version": RUN_FOLDER_VERSION}, indent=2)
    _RECORDS.write(path, f"{content}\n".encode())


def read_record(path: Path) -> dict[str, Any]:
    """Empty if there is no such file yet."""
    content = path.read_bytes() if path.exists() else b""
    return parse_record(content, path) if content else {}


def parse_record(text: bytes, path: Path) -> dict[str, Any]:
    try:
        content = json.loads(text)
        version = content["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged, or was not written by reidbridge.") from error
    check_version(version, RUN_FOLDER_VERSION, path)
    return content
