"""The files of OUTPUT_DIR, and who may write them."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from reidbridge.distributed import on_main
from reidbridge.errors import UserError

RUN_FOLDER_VERSION = 1
_PERIODIC = re.compile(r"model_(\d+)\.pth")
_LOCK_WAIT_SECONDS = 15  # the processes of a killed run take a moment to notice


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.log = self.path / "log.txt"
        self.metrics = self.path / "metrics.json"
        self.results = self.path / "results.json"
        self.final = self.path / "model_final.pth"
        self.retrievals = self.path / "samples" / "retrievals.json"
        self.clusters = self.path / "samples" / "clusters.json"

    def checkpoint(self, iteration: int) -> Path:
        return self.path / f"model_{iteration:07d}.pth"

    def checkpoints(self) -> list[Path]:
        """The periodic checkpoints, oldest first."""
        matches = (_PERIODIC.fullmatch(file.name) for file in self.path.glob("model_*.pth"))
        numbered = sorted((int(match[1]), match[0]) for match in matches if match)
        return [self.path / name for _, name in numbered]

    def latest(self) -> Path | None:
        """The checkpoint to resume from."""
        final = [self.final] if self.final.exists() else []
        return next(reversed(final + self.checkpoints()), None)

    def keep_newest(self, count: int) -> None:
        for file in self.checkpoints()[:-count] if count else []:
            file.unlink()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. The system frees the lock however this process ends."""
        with ExitStack() as held:
            on_main(lambda: self._lock(held))
            yield

    def _lock(self, held: ExitStack) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(self.path / ".lock", _LOCK_WAIT_SECONDS))
        except filelock.Timeout as error:
            raise UserError(
                f"Another process is training in {self.path}. Stop it, or change OUTPUT_DIR."
            ) from error
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another OUTPUT_DIR."
            ) from error
