"""A comparison as text, Markdown, CSV, LaTeX or a page. Names stay text in each."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path

from tabulate import tabulate

from reidbridge.errors import UserError, inert, printable
from reidbridge.outputs import OutputKind
from reidbridge.report.comparison import Comparison

_MARK = "reidbridge compare"


def _cells(comparison: Comparison, escape: Callable[[str], str]) -> list[list[str]]:
    """The header, and a row for each group."""
    rows = [["Group", "Runs", *comparison.columns]]
    for group in comparison.groups:
        scores = (str(group.scores.get(column, "")) for column in comparison.columns)
        rows.append([group.name, str(len(group.runs)), *scores])
    return [[*map(escape, row)] for row in rows]


def _table(comparison: Comparison, form: str, escape: Callable[[str], str]) -> str:
    return tabulate(_cells(comparison, escape), "firstrow", form, disable_numparse=True)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def as_text(comparison: Comparison) -> str:
    return "\n".join([_table(comparison, "simple", _one_line), *map(_one_line, comparison.notes)])


def _as_markdown(comparison: Comparison) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_|<>\[\]&~$]", r"\\\g<0>", _one_line(text))

    parts = [f"<!-- {_MARK} -->", _table(comparison, "github", escape)]
    return "\n\n".join([*parts, *map(escape, comparison.notes)]) + "\n"


def _as_latex(comparison: Comparison) -> str:
    table = _table(comparison, "latex_booktabs", _one_line).replace("±", r"$\pm$")
    comments = (f"% {_one_line(line)}" for line in (_MARK, *comparison.notes))
    return "\n".join([*comments, table]) + "\n"


def _as_csv(comparison: Comparison) -> str:
    text, columns = io.StringIO(), comparison.columns
    writer = csv.writer(text)
    header = (inert(f"{column} {part}") for column in columns for part in ("mean", "deviation"))
    writer.writerow(["Group", "Runs", *header])
    for group in comparison.groups:
        numbers = (number for column in columns for number in group.scores.get(column, (None,) * 2))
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


# For each ending, what writes it, and the text by which an earlier output is known.
_FORMS = {
    ".md": (_as_markdown, f"<!-- {_MARK} -->"),
    ".csv": (_as_csv, "Group,Runs,"),
    ".tex": (_as_latex, f"% {_MARK}"),
    ".html": (_as_page, f"<title>{_MARK} "),
}


def writer_for(path: Path) -> Callable[[Comparison], None]:
    """The function that writes a comparison to `path`, if that may be written."""
    if (suffix := path.suffix.lower()) not in _FORMS:
        raise UserError(f"The output {path} must end in .md, .csv, .tex or .html.")
    form, mark = _FORMS[suffix]

    def recognises(file: Path) -> bool:
        text = file.read_text("utf-8")
        return mark in text if suffix == ".html" else text.startswith(mark)

    kind = OutputKind(f"a table that {_MARK} wrote", (suffix,), recognises)
    kind.check(path)
    return lambda comparison: kind.write(path, form(comparison).encode(errors="backslashreplace"))
