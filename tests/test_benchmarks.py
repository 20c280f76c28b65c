"""The benchmarks run, at a size at which their times mean nothing."""

import runpy

import pytest

from support import ROOT, TINY

TINY_KEYS = [str(part) for pair in TINY.items() if "EPOCH" not in pair[0] for part in pair]


@pytest.mark.parametrize(
    ("script", "words", "expected"),
    [
        ("clustering", ["--rows", "400"], "gives the same labels: True"),
        ("scale", ["--rows", "300"], "adjusted Rand index 1.000"),
        ("manifest", ["--rows", "200"], "2,000 images decoded"),
        ("step", ["--steps", "1", *TINY_KEYS], "configs/KRC/cpu_small.yml in torch.float32: whole"),
        ("precision", ["--steps", "1", *TINY_KEYS], "times as fast"),
        (
            "whole_run",
            ["--people", "4", *TINY_KEYS, "SOLVER.ITERS_PER_EPOCH", "1"],
            "for 50 epochs",
        ),
    ],
)
def test_a_benchmark_reports(script, words, expected, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "tools/benchmarks")
    monkeypatch.setattr("sys.argv", [script, *words])
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    runpy.run_module(script, run_name="__main__")
    assert expected in capsys.readouterr().out
