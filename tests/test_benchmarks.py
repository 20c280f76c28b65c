"""The benchmarks run, at a size at which their times mean nothing."""

import json
import re
import runpy

import pytest

from support import ROOT, SMALL, TINY, assert_same_weights, results, train

TINY_KEYS = [str(part) for pair in TINY.items() if "EPOCH" not in pair[0] for part in pair]


@pytest.mark.parametrize(
    ("script", "words", "expected"),
    [
        ("clustering", ["--rows", "400"], "gives the same labels: True"),
        ("scale", ["--rows", "300"], "adjusted Rand index 1.000"),
        ("manifest", ["--rows", "200"], "2,000 images decoded"),
        (
            "step",
            ["--steps", "1", *TINY_KEYS],
            r"KRC/cpu_small.yml in torch.float32: whole.*ratio (?!0.00)\d",
        ),
    ],
)
def test_a_benchmark_reports(script, words, expected, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "tools/benchmarks")
    monkeypatch.setattr("sys.argv", [script, *words])
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    runpy.run_module(script, run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)


def test_the_full_size_runs_come_out_the_same_in_slices(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/benchmarks")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    words = [tmp_path, "--minutes", 0, *SMALL, "SOLVER.MAX_EPOCH", 1]
    monkeypatch.setattr("sys.argv", ["full_size", *map(str, words)])
    for _ in range(4):  # a step each
        with pytest.raises(SystemExit, match="75"):
            runpy.run_module("full_size", run_name="__main__")
    runpy.run_module("full_size", run_name="__main__")
    keys = {"DATASETS.NAMES": "CUHK03", "SOLVER.MAX_EPOCH": 1}
    unbroken = train("configs/IDM/duke2market_plus.yml", tmp_path / "unbroken", keys)
    assert_same_weights(tmp_path / "IDM+", unbroken)
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures["IDM+"]["mAP"] == results(unbroken)["datasets"]["Market1501"]["mAP"]
    assert figures["IDM"]["steps"] == 2


def test_the_curve_ends_at_the_runs_score_and_time(idm_run, tmp_path, monkeypatch, capsys):
    words = ["--run", "IDM", idm_run, 8, "--test", "small/market", "-o", tmp_path / "curve.png"]
    monkeypatch.setattr("sys.argv", ["curves", *map(str, words)])
    runpy.run_path(ROOT / "tools/benchmarks/curves.py", run_name="__main__")
    assert (
        f"8 min: {results(idm_run)['datasets']['small/market']['mAP']:.1f}"
        in capsys.readouterr().out
    )
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
