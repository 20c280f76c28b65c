"""What a stream of sites gained and lost: the matrix, its averages, BWT and FWT.

R[i][j] is the score on site j after site i, or None where that was not scored as R[j][j] was.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from tabulate import tabulate

from reidbridge.checkpoint.format import SiteRecord
from reidbridge.errors import printable

Row = Sequence[float | None]


def backward_transfer(matrix: Sequence[Row]) -> float | None:
    """Eq. 11, averaged over i = 2..T; as printed, it leaves out the last site."""
    telling = [i for i in range(len(matrix)) if _mean(_changes(matrix, i, i)) is not None]
    return _mean(_mean(_changes(matrix, i, i + 1)) for i in telling)


def final_backward_transfer(matrix: Sequence[Row]) -> float | None:
    """The usual definition: the mean of R[T][j] - R[j][j] over the earlier sites."""
    return _mean(_changes(matrix, len(matrix) - 1, len(matrix) - 1))


def forward_transfer(matrix: Sequence[Row], alone: Row) -> float | None:
    """Eq. 12, where `alone` holds each site's score when it is trained on by itself."""
    return _mean(_difference(matrix[i][i], alone[i]) for i in range(1, len(matrix)))


def summarise(history: Sequence[SiteRecord]) -> dict[str, Any]:
    """The "lifelong" part of results.json."""
    summary: dict[str, Any] = {"sites": [record.name for record in history]}
    for metric in ("mAP", "Rank-1"):
        matrix, unseen = [], []
        for record in history:
            seen = [_comparable(record, history[at], at, metric) for at in range(len(record.seen))]
            matrix.append(seen + [None] * (len(history) - len(seen)))
            unseen.append(_mean(record.scores[name][metric] for name in record.unseen))
        alone = [record.alone[metric] if record.alone else None for record in history]
        summary[metric] = {
            "matrix": matrix,
            "seen_average": [_mean(row) for row in matrix],
            "unseen_average": unseen,
            "BWT": backward_transfer(matrix),
            "BWT_final": final_backward_transfer(matrix),
            "FWT": forward_transfer(matrix, alone),
            "alone": alone,
        }
    return summary


def describe(summary: dict[str, Any]) -> str:
    """The matrix of mAP, the seen average and BWT, from what `summarise` gave."""
    sites, found = [*map(printable, summary["sites"])], summary["mAP"]
    rows = [
        [site, *scores, average]
        for site, scores, average in zip(sites, found["matrix"], found["seen_average"], strict=True)
    ]
    header = ["mAP after", *sites, "Seen average"]
    table = tabulate(rows, header, "pipe", ".2f", disable_numparse=[0])
    average, change = (
        "not scored" if value is None else f"{value:.2f}"
        for value in (found["seen_average"][-1], found["BWT"])
    )
    return f"The stream:\n{table}\nSeen average {average}, BWT {change}."


def _comparable(later: SiteRecord, own: SiteRecord, site: int, metric: str) -> float | None:
    """`later`'s score on a site, unless the test differed from that in the site's `own` record."""
    now, then = later.seen[site], own.seen[site]
    if now is None:
        return None
    protocols = {later.protocols.get(now), own.protocols.get(then or "")} - {None}
    return later.scores[now][metric] if len(protocols) < 2 else None


def _changes(matrix: Sequence[Row], after: int, sites: int) -> list[float | None]:
    return [_difference(matrix[after][j], matrix[j][j]) for j in range(sites)]


def _difference(left: float | None, right: float | None) -> float | None:
    return None if left is None or right is None else left - right


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
