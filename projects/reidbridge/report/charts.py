"""The report's charts, as SVG images."""

import base64
import io
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from reidbridge.errors import printable
from reidbridge.report.run import Run

Line = Sequence[tuple[float, float | None]]

_MOST_MARKERS = 30
_COLOURS = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#555555",
]  # Okabe-Ito
_LINE_STYLES = cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLOURS)
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e6e6e6",
    "font.size": 9,
    "text.parse_math": False,  # a data set's name is not a formula
}


class Chart(NamedTuple):
    title: str
    svg: str  # base64


def chart(
    title: str,
    lines: Mapping[str, Line],
    x_label: str = "step",
    dividers: Sequence[int] = (),
    shares: bool = False,
    repeats: Mapping[str, Sequence[Line]] | None = None,
) -> list[Chart]:
    """One chart, or none if there is nothing to draw. `repeats` are drawn like their namesakes."""
    known = {name: [(x, y) for x, y in line if y is not None] for name, line in lines.items()}
    known = {name: line for name, line in known.items() if line}
    if not known:
        return []
    with mpl.rc_context(_STYLE):
        figure = Figure((4.6, 3.0), layout="constrained")
        axes = figure.subplots()
        styles = dict(zip(lines, itertools.cycle(_LINE_STYLES), strict=False))
        drawn = [_draw(axes, line, styles[name]) for name, line in known.items()]
        for name, more in (repeats or {}).items():
            for line in filter(None, more):
                _draw(axes, line, styles[name])
        for step in dividers:
            axes.axvline(step, color="#999999", linewidth=0.8, linestyle=":")
        axes.set_xlabel(x_label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if shares:
            axes.set_ylim(-0.03, 1.03)
        else:
            axes.update_datalim([(0, 0)], updatex=False)  # or noise would look like a trend
            axes.autoscale_view()
        labels = [_shortened(name) for name in known]
        figure.legend(drawn, labels, loc="outside lower center", ncols=2, frameon=False)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return [Chart(title, base64.b64encode(svg.getvalue()).decode())]


def _draw(axes: Any, line: Line, style: Mapping[str, Any]) -> Any:
    marker = "o" * (len(line) <= _MOST_MARKERS)
    return axes.plot(*zip(*line, strict=True), marker=marker, ms=3, **style)[0]


def _shortened(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 28 else f"…{name[-27:]}"


def _line(run: Run, key: str) -> Line:
    return [(record["iteration"], record[key]) for record in run.having(key)]


def _over_time(run: Run, title: str, keys: Mapping[str, str], shares: bool = False) -> list[Chart]:
    lines = {name: _line(run, key) for name, key in keys.items()}
    return chart(title, lines, dividers=run.site_starts, shares=shares)


def adaptation_charts(run: Run) -> list[Chart]:
    shares = {
        "outliers": "outlier_share",
        "single-camera clusters": "single_camera_share",
        "agreement with last epoch": "label_agreement",
    }
    factors = {"mean": "mixer_mean", "deviation": "mixer_std"}
    return [
        *_over_time(run, "Clusters in each epoch", {"clusters": "clusters"}),
        *_over_time(run, "Outliers, cameras and stability", shares, shares=True),
        *_over_time(run, "The mixer's source factor", factors, shares=True),
    ]


def loss_charts(run: Run) -> list[Chart]:
    terms = {key.removeprefix("loss_"): key for key in run.metrics if key.startswith("loss_")}
    memory = {
        name.removesuffix("_memory"): key for name, key in terms.items() if key.endswith("_memory")
    }
    working = {name: key for name, key in terms.items() if key not in memory.values()}
    return [
        *_over_time(run, "Total loss", {"total": "total_loss"}),
        *_over_time(run, "Weighted terms", working),
        *_over_time(run, "The memory model's terms", memory),
    ]


def score_charts(run: Run) -> list[Chart]:
    charts = []
    for metric in ("mAP", "Rank-1"):
        keys = {key.rpartition("/")[0]: key for key in run.metrics if key.endswith(f"/{metric}")}
        if len({record["iteration"] for key in keys.values() for record in run.having(key)}) > 1:
            charts += _over_time(run, f"{metric} over time", keys)
    return charts


def lifelong_charts(run: Run) -> list[Chart]:
    charts = []
    for metric in ("mAP", "Rank-1") if "lifelong" in run.results else ():
        found = run.results["lifelong"][metric]
        lines = {kind: list(enumerate(found[f"{kind}_average"], 1)) for kind in ("seen", "unseen")}
        charts += chart(f"Average {metric} after each site", lines, "site")
    return charts


def comparison_charts(groups: Sequence[Sequence[Run]]) -> list[Chart]:
    """Every run's curves laid over each other, in a colour for each group."""
    scores = (key for runs in groups for key in runs[0].metrics if key.endswith("/mAP"))
    charts = []
    for key in (*dict.fromkeys(scores), "total_loss", "clusters", "outlier_share"):
        lines = {
            f"Group {n}": [_line(run, key) for run in runs] for n, runs in enumerate(groups, 1)
        }
        first = {name: found[0] for name, found in lines.items()}
        charts += chart(key, first, repeats={name: found[1:] for name, found in lines.items()})
    return charts
