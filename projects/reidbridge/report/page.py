"""Filling the report's template."""

from pathlib import Path
from typing import Any

import jinja2

from reidbridge.outputs import OutputKind
from reidbridge.people.answered import answered_sites
from reidbridge.people.scoring import RankOne
from reidbridge.report import charts
from reidbridge.report.diagnosis import diagnose, mixer_sign
from reidbridge.report.run import Run

_REPORT = OutputKind(
    "a report of reidbridge's", (".html",), lambda path: b" reidbridge</title>" in path.read_bytes()
)


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("reidbridge.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)


def _across_cameras(run: Run) -> dict[str, dict[str, RankOne]]:
    """By site and model. The guide is left out if its file has gone."""
    guide = Path(run.cfg.MODEL.GUIDE).expanduser()
    models = {"This model": run.folder.final}
    if run.cfg.MODEL.GUIDE and guide.exists():
        models["The guide"] = guide
    sites = answered_sites(run.cfg) if run.finished and run.folder.final.exists() else ()
    found = {site.name: {n: site.rank_one(model) for n, model in models.items()} for site in sites}
    return {name: scores for name, scores in found.items() if all(map(sum, scores.values()))}


def write_report(run_dir: Path, photos: bool = True) -> Path:
    run = Run(run_dir)
    page = render(
        "report.html",
        name=run.folder.path.resolve().name,
        cfg=run.cfg,
        finished=run.finished,
        scored_at=run.results.get("iteration"),
        steps=max((record["iteration"] for record in run.records), default=0),
        evidence=run.results.get("evidence", {}),
        across_cameras=_across_cameras(run),
        advice=run.results.get("advice"),
        retention=run.results.get("retention", {}),
        scores=run.results.get("datasets", {}),
        lifelong=run.results.get("lifelong"),
        diagnoses=diagnose(run.having("clusters")),
        mixer=mixer_sign(run.having("mixer_mean")),
        adaptation_charts=charts.adaptation_charts(run),
        score_charts=charts.score_charts(run),
        lifelong_charts=charts.lifelong_charts(run),
        loss_charts=charts.loss_charts(run),
        retrievals=run.retrievals if photos else {},
        clusters=run.clusters if photos else {},
    )
    _REPORT.write(run.folder.report, page.encode(errors="backslashreplace"))
    return run.folder.report
