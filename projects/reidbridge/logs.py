"""Log messages on the terminal and in a run's log.txt."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from termcolor import colored
from tqdm import tqdm

from reidbridge.errors import printable

_LOGGER = logging.getLogger("reidbridge")
_FORMAT = logging.Formatter("[%(asctime)s] %(message)s", "%m/%d %H:%M:%S")


class _Terminal(logging.Handler):
    """Prints above any progress bar, and remembers what no file has taken yet."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_FORMAT)
        self.unfiled: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        if len(_LOGGER.handlers) == 1:
            self.unfiled.append(record)
        line = printable(self.format(record))
        tqdm.write(colored(line, "yellow") if record.levelno >= logging.WARNING else line)
        sys.stdout.flush()


def log_to_terminal(errors_only: bool = False) -> None:
    _LOGGER.handlers = [_Terminal()]
    _LOGGER.setLevel(logging.ERROR if errors_only else logging.INFO)


@contextmanager
def log_to_file(path: Path | None) -> Iterator[None]:
    """Also append to `path`, starting with what the checks before the run have said."""
    if path is None:
        yield
        return
    file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    file.setFormatter(_FORMAT)
    for handler in _LOGGER.handlers:
        while isinstance(handler, _Terminal) and handler.unfiled:
            file.handle(handler.unfiled.pop(0))
    _LOGGER.addHandler(file)
    try:
        yield
    finally:
        _LOGGER.removeHandler(file)
        file.close()
