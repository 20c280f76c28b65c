"""The numbers in a tracker's text file, and the columns that a header names."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reidbridge.errors import UserError, some
from reidbridge.tables import loose_rows

USUAL_COLUMNS = "frame,id,left,top,width,height"
_TITLE_LINES = 10
_BOX = "(b*(ox)?)"
# What headers call each column, the surest names first.
_NAMES = {
    "frame": ("(frame|image)(id|idx|index|no|num|number)?",),
    "id": ("(track|tracker|target|object|obj)(id)?", "(person|ped)?id|identity"),
    "left": (f"{_BOX}(left|xmin|x1|xtl)", f"{_BOX}x"),
    "top": (f"{_BOX}(top|ymin|y1|ytl)", f"{_BOX}y"),
    "width": (f"{_BOX}(width|w)",),
    "height": (f"{_BOX}(height|h)",),
    "right": (f"{_BOX}(right|xmax|x2|xbr)",),
    "bottom": (f"{_BOX}(bottom|ymax|y2|ybr)",),
    "middle x": (f"{_BOX}(cx|xc|xcent(er|re)|cent(er|re)x)",),
    "middle y": (f"{_BOX}(cy|yc|ycent(er|re)|cent(er|re)y)",),
    "confidence": ("conf(idence)?(score)?|score|notignored|flag",),
    "class": ("(class|cls|category|label)name", "(class|cls|category|label|type)(id)?"),
    "visibility": ("vis(ibility)?(ratio)?",),
    "camera": ("(cam|camera)(id|no|name)?",),
}
BOX_FORMS = {
    "centres": ("middle x", "middle y", "width", "height"),
    "corners": ("left", "top", "right", "bottom"),
    "sizes": ("left", "top", "width", "height"),
}


class Header(NamedTuple):
    columns: dict[str, int]
    form: str  # of `BOX_FORMS`

    @property
    def numeric(self) -> list[int]:
        return [self.columns[name] for name in ("frame", *BOX_FORMS[self.form])]


def rows_of(path: Path) -> Iterator[tuple[int, list[str], list[float], Header | None]]:
    """Each row's line, cells and numbers: below a header its frame and box, and otherwise all."""
    titles: list[list[str]] = []
    header, numeric, begun = None, list[int](), False
    for line, text, cells in loose_rows(path, "Give the tracker's text output as --tracks."):
        if (numbers := _numbers(cells, numeric)) and (begun or len(numbers) > 1):
            begun = True
            yield line, cells, numbers, header
        elif cells in titles:
            continue
        elif not (begun or header) and (header := _header(cells, f"{path}, line {line}")):
            titles.append(cells)
            numeric = header.numeric
        elif cells[0].startswith("#"):
            continue
        elif begun or header or len(titles) == _TITLE_LINES or _is_mostly_numbers(cells):
            raise UserError(
                f"{path}, line {line}: {text.strip()[:60]!r} is not a whole row of numbers.\n"
                "Mend or remove the line. --tracks takes the tracker's text output."
            )
        else:
            titles.append(cells)


def _numbers(cells: list[str], places: list[int]) -> list[float]:
    """Empty unless all are there, and finite."""
    try:
        numbers = [float(cells[at]) for at in places] if places else [*map(float, cells)]
    except (ValueError, IndexError):
        return []
    return numbers if math.isfinite(sum(numbers)) else []


def _is_mostly_numbers(cells: list[str]) -> bool:
    return sum(bool(_numbers([cell], [])) for cell in cells) > 3


def _header(cells: list[str], line: str) -> Header | None:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    columns = {}
    for column, patterns in _NAMES.items():
        found = (at for p in patterns for at, name in enumerate(names) if re.fullmatch(p, name))
        if (at := next(found, None)) is not None:
            columns[column] = at
    form = next((form for form, box in BOX_FORMS.items() if columns.keys() >= set(box)), "sizes")
    missing = [name for name in ("frame", "id", *BOX_FORMS[form]) if name not in columns]
    if len(names) < 6 or len(missing) > 4:
        return None
    if missing:
        raise UserError(
            f"{line}: the header has {some(cells, 10)}, but no {' or '.join(missing)}.\n"
            f"Write the columns {USUAL_COLUMNS}, in pixels."
        )
    return Header(columns, form)
