"""How a command ends without a traceback, and the wording that refusals share."""

import difflib
import re
import signal
from collections.abc import Iterable, Sequence

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)  # which ask a run to save and stop
IMPORT_ADVICE = (
    "If it is a tracker's re-ID model, run reidbridge import FILE --from boxmot|ultralytics "
    "-o MODEL.onnx, and give that file."
)


class UserError(ValueError):
    """A fault in the data, config or environment. The message names the cause and the remedy."""


class Interrupted(Exception):
    """The run stopped on request, with everything saved."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.exit_code = 128 + number

    def __str__(self) -> str:
        return "Stopped and saved. Run the same command with --resume to go on."


def check_device_name(name: str) -> None:
    if not re.fullmatch("(cpu|cuda)(:(0|[1-9][0-9]?))?", name):
        raise UserError(f"The device must be cpu, cuda or one such as cuda:1, not {name!r}.")


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a misspelt one."""
    by_lower_case = {choice.lower(): choice for choice in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from {some(sorted(by_lower_case.values()), limit=12)}."


def some(items: Sequence[object], limit: int = 5) -> str:
    """The first few items, and a count of the rest."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that a file's name stays text."""
    return re.sub(
        r"[\0-\t\v-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text
    )


def inert(cell: str) -> str:
    """Keep a spreadsheet from reading a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
