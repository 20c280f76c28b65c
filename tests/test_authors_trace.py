"""Whole runs against those of the authors' code, which `make authors-check` has stored."""

import numpy as np
import pytest

from support import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("method", ["IDM", "KRC"])
def test_four_steps_give_what_the_authors_code_gives(method, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/authors")
    import ours

    found = ours.sampled(ours.trace_of(method, ours.draw_sites(tmp_path), 4, tmp_path / "run"))
    with np.load(ROOT / "tests/reference/traces.npz") as stored:
        theirs = {
            name.removeprefix(f"{method} "): stored[name]
            for name in stored
            if name.startswith(method)
        }
    assert found.keys() == theirs.keys() >= {"embeddings", "BN statistics", "loss_cls 3"}
    for name, value in found.items():
        assert value == pytest.approx(theirs[name], rel=1e-6, abs=1e-6), name
