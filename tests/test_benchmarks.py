"""The benchmarks run, at a size at which their times mean nothing."""

import json
import re
import runpy

import pytest

from support import ROOT, SMALL, assert_same_weights, results, train


@pytest.mark.parametrize(
    ("script", "words", "expected"),
    [
        ("clustering", ["--rows", "400"], "gives the same labels: True"),
        ("scale", ["--rows", "300"], "adjusted Rand index 1.000"),
    ],
)
def test_a_benchmark_reports(script, words, expected, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "tools/benchmarks")
    monkeypatch.setattr("sys.argv", [script, *words])
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    runpy.run_module(script, run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)


@pytest.mark.slow
def test_the_paper_check_comes_out_the_same_in_slices(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/benchmarks")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)

    def check(minutes):
        words = [tmp_path, "--size", "paper", "--minutes", minutes, *SMALL, "SOLVER.MAX_EPOCH", 1]
        monkeypatch.setattr("sys.argv", ["paper_check", *map(str, [*words, "KRC.PER_SITE", []])])
        runpy.run_module("paper_check", run_name="__main__")

    for _ in range(4):  # a step each
        with pytest.raises(SystemExit, match="75"):
            check(0)
    check(10)
    unbroken = train("configs/IDM/duke2market.yml", tmp_path / "unbroken", {"SOLVER.MAX_EPOCH": 1})
    assert_same_weights(tmp_path / "IDM", unbroken)
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures["IDM"]["mAP"] == results(unbroken)["datasets"]["Market1501"]["mAP"]
    assert [found["Steps"] for found in figures.values()] == [2, 2, 2, 2, 8, 2]
    assert "82.8 / 93.2" in (tmp_path / "table.md").read_text()
