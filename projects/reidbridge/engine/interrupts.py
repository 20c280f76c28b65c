"""Stopping on SIGTERM or Ctrl-C at a point where the run can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fastreid.utils import comm

from reidbridge.errors import STOP_SIGNALS


@contextmanager
def handling_stop_signals(handler: Callable[[int, Any], None]) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in STOP_SIGNALS if in_main_thread}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


class StopRequests:
    """A signal handler that only takes note. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received: list[int] = []

    def __call__(self, number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt
        self.received.append(number)

    def agreed(self) -> int:
        """The signal that any rank has received, or 0."""
        return max(comm.all_gather(max(self.received, default=0)))
