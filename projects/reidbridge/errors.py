"""Faults that the user can mend, and the wording they share."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(ValueError):
    """A fault in the data, config or environment. The message names the cause and the remedy."""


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
