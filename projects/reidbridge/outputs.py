"""The rule for every file that a command writes: it replaces only its own earlier output."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from reidbridge.errors import UserError
from reidbridge.files import atomic_write


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that a command makes. A command calls `check` before its work starts.

    Args:
        description: the kind in words, to follow "is not".
        suffixes: the endings that its name may have.
        recognises: whether a file is of this kind, by its content. Raising counts as no.
    """

    description: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path], bool]

    def is_blocked(self, path: Path) -> bool:
        """Whether something of another kind lies at `path`. An empty file holds nothing to lose."""
        if not path.is_file():
            return path.exists()
        try:
            return path.stat().st_size > 0 and not self.recognises(path)
        except Exception:  # each format's reader has its own ways to fail
            return True

    def check(self, path: Path) -> None:
        if path.suffix.lower() not in self.suffixes:
            raise UserError(f"The output {path} must end in {' or '.join(self.suffixes)}.")
        if self.is_blocked(path):
            raise UserError(
                f"{path} would be overwritten, and it is not {self.description}.\n"
                "Nothing was changed. Choose another place for the output, or move that file away."
            )

    def open(self, path: Path) -> AbstractContextManager[BinaryIO]:
        self.check(path)
        return atomic_write(path)

    def write(self, path: Path, content: bytes | memoryview) -> None:
        with self.open(path) as file:
            file.write(content)
