"""SOLVER.SOURCE_EPOCHS."""

import pytest
import torch

from reidbridge.engine import dry_run
from reidbridge.engine.step import TrainingStep
from support import (
    IDM,
    arguments,
    assert_same_weights,
    completes,
    finish,
    records,
    refusal,
    saved,
    start,
    succeeds,
    train,
)

FRUGAL = "configs/IDM/cpu_small_frugal.yml"
KEYS = {"SOLVER.SOURCE_EPOCHS": 1, "MODEL.BN.PER_DOMAIN": False, "SOLVER.MAX_EPOCH": 3}


def test_later_batches_are_the_same_target_halves_alone(tmp_path, monkeypatch):
    step, seen = TrainingStep.__call__, []
    monkeypatch.setattr(TrainingStep, "__call__", lambda *of: seen.append(of[1]) or step(*of))
    keys = KEYS | {"CLUSTER.ORACLE": True}
    train(FRUGAL, tmp_path / "kept", keys | {"SOLVER.SOURCE_EPOCHS": 0})
    train(FRUGAL, tmp_path / "dropped", keys)
    kept, dropped = seen[:6], seen[6:]
    assert [len(batch["images"]) for batch in dropped] == [32, 32, 16, 16, 16, 16]
    for whole, batch in zip(kept, dropped, strict=True):
        assert torch.equal(batch["targets"], whole["targets"][-len(batch["targets"]) :])
        assert batch["reference"] == bool(batch["targets"].min() < batch["first_class"])


def test_a_run_that_was_killed_after_the_source_went_ends_the_same(tmp_path):
    assert finish(start(arguments(FRUGAL, tmp_path / "killed", KEYS), "site_end:1"))[0]
    (tmp_path / "killed/model_0000006.pth").unlink()
    resumed = train(FRUGAL, tmp_path / "killed", KEYS, "--resume")
    assert_same_weights(resumed, train(FRUGAL, tmp_path / "whole", KEYS))


def test_two_processes_take_the_same_steps(tmp_path):
    keys = KEYS | {"SOLVER.OPT": "SGD", "SOLVER.MAX_EPOCH": 2, "CLUSTER.ORACLE": True}
    completes(start(arguments(FRUGAL, tmp_path / "two", keys, "--num-gpus", 2)))
    two, one = tmp_path / "two", train(FRUGAL, tmp_path / "one", keys)
    assert records(two, "lr")[-1] == pytest.approx(records(one, "lr")[-1], rel=1e-2)
    torch.testing.assert_close(saved(two)["model"], saved(one)["model"], atol=1e-2, rtol=0)


def test_a_dry_run_counts_steps_without_the_source_at_half(tmp_path, monkeypatch):
    monkeypatch.setattr(dry_run, "_rehearse", lambda *_: (3600, 0, 0))
    assert "about 4:0" in succeeds(*arguments(FRUGAL, tmp_path, KEYS, "--dry-run"))


@pytest.mark.parametrize(
    ("config", "keys", "part"),
    [
        (IDM, {}, "The mixer"),
        (FRUGAL, {"MODEL.BN.PER_DOMAIN": True}, "MODEL.BN.PER_DOMAIN"),
        (FRUGAL, {"MODEL.LOSSES.NAME": "[TripletLoss, ReplayLoss]"}, "ReplayLoss"),
    ],
)
def test_a_part_that_needs_the_source_is_refused(config, keys, part, tmp_path):
    assert f"{part} needs" in refusal(config, tmp_path, KEYS | keys)
