"""A comparison as text, Markdown, CSV, LaTeX or a page. Names stay text in each."""

import csv
import hashlib
import io
import re
from collections.abc import Callable
from pathlib import Path

from tabulate import tabulate

from reidbridge.errors import inert, printable
from reidbridge.files import cache_folder, write_bytes
from reidbridge.outputs import OutputKind
from reidbridge.report.comparison import Comparison, Group, Score

_MARK = "reidbridge compare"


def _cells(
    comparison: Comparison, escape: Callable[[str], str], best: str = "{}*"
) -> list[list[str]]:
    """The header, and a row for each group. `best` formats the highest score of a column."""
    rows = [[*map(escape, ["Group", "Runs", *comparison.columns])]]
    for group in comparison.groups:
        rows.append([escape(group.name), str(len(group.runs))])
        gains = _gains(comparison, group)
        for column in comparison.columns:
            cell = str(group.scores.get(column, ""))
            cell = best.format(cell) if comparison.is_best(group, column) else cell
            if gain := gains.get(column):
                cell += f" ({'+' * (gain.mean >= 0)}{gain})"
            rows[-1].append(cell)
    return rows


def _gains(comparison: Comparison, group: Group) -> dict[str, Score]:
    baseline = comparison.baseline
    return group.gains(baseline) if baseline and baseline is not group else {}


def _table(comparison: Comparison, form: str, escape: Callable[[str], str], best: str) -> str:
    return tabulate(_cells(comparison, escape, best), "firstrow", form, disable_numparse=True)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def as_text(comparison: Comparison) -> str:
    return "\n".join(
        [_table(comparison, "simple", _one_line, "{}*"), *map(_one_line, comparison.notes)]
    )


def _as_markdown(comparison: Comparison) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_|<>\[\]&~$]", r"\\\g<0>", _one_line(text))

    parts = [f"<!-- {_MARK} -->", _table(comparison, "github", escape, "**{}**")]
    return "\n\n".join([*parts, *map(escape, comparison.notes)]) + "\n"


def _as_latex(comparison: Comparison) -> str:
    table = _table(comparison, "latex_booktabs", _one_line, "⟦{}⟧")  # which no escaping changes
    table = re.sub(r"⟦([-\d. ±]+)⟧", r"\\textbf{\1}", table).replace("±", r"$\pm$")
    comments = (f"% {_one_line(line)}" for line in (_MARK, *comparison.notes))
    return "\n".join([*comments, table]) + "\n"


def _as_csv(comparison: Comparison) -> str:
    text, columns = io.StringIO(), comparison.columns
    writer = csv.writer(text)
    parts = ["mean", "deviation", *["gain", "gain's deviation"] * bool(comparison.baseline)]
    header = (inert(f"{column} {part}") for column in columns for part in parts)
    writer.writerow(["Group", "Runs", *header])
    for group in comparison.groups:
        found = [group.scores, _gains(comparison, group)][: len(parts) // 2]
        numbers = (n for column in columns for each in found for n in each.get(column, (None,) * 2))
        rounded = (None if number is None else round(number, 4) for number in numbers)
        writer.writerow([inert(group.name), len(group.runs), *rounded])
    return text.getvalue()


def _as_page(comparison: Comparison) -> str:
    from reidbridge.report.charts import comparison_charts  # matplotlib is slow to load
    from reidbridge.report.page import render

    return render(
        "comparison.html",
        name=_MARK,
        cells=_cells(comparison, printable),
        notes=comparison.notes,
        charts=comparison_charts([group.runs for group in comparison.groups]),
    )


_FORMS = {".md": _as_markdown, ".csv": _as_csv, ".tex": _as_latex, ".html": _as_page}


def _receipt(content: bytes) -> Path:
    """Users edit tables, so an earlier output is known by a digest of all of it."""
    return cache_folder() / "tables" / hashlib.sha256(content).hexdigest()


_TABLE = OutputKind(
    f"an unedited table that {_MARK} wrote",
    tuple(_FORMS),
    lambda path: _receipt(path.read_bytes()).exists(),
)


def writer_for(path: Path) -> Callable[[Comparison], None]:
    """The function that writes a comparison to `path`, if that may be written."""
    _TABLE.check(path)

    def write(comparison: Comparison) -> None:
        content = _FORMS[path.suffix.lower()](comparison).encode(errors="backslashreplace")
        write_bytes(_receipt(content), b"", durable=False)
        _TABLE.write(path, content)

    return write
