import re
import shutil

import pytest

from reidbridge.engine import dry_run
from support import (
    IDM,
    KRC,
    STREAM,
    TRACKED,
    USL,
    arguments,
    completes,
    refusal,
    snapshot,
    start,
    succeeds,
)


def steps_in(output):
    return [int(count) for count in re.findall(r": (\d+) steps of", output)]


@pytest.mark.parametrize(("config", "keys"), [(IDM, {}), (KRC, {}), (STREAM, {}), (USL, TRACKED)])
def test_it_counts_the_real_runs_steps_and_disk_and_writes_nothing(
    config, keys, tmp_path, request, monkeypatch
):
    real, sizes = request.getfixturevalue(f"{config.split('/')[1].lower()}_run"), []
    estimate = dry_run._checkpoint_bytes
    monkeypatch.setattr(dry_run, "_checkpoint_bytes", lambda *of: sizes.append(estimate(*of)) or 0)
    output = succeeds(*arguments(config, tmp_path / "run", keys, "--dry-run"))
    assert not list(tmp_path.iterdir())
    assert f"model_{sum(steps_in(output)):07}.pth" == max(real.glob("model_0*")).name
    written = sum(file.stat().st_size for file in real.glob("*.pth"))
    assert 0.5 * written < sizes[0] < written  # so small a model's files are much overhead


def test_the_time_adds_up_steps_clusterings_and_scorings(tmp_path, monkeypatch):
    monkeypatch.setattr(dry_run, "_rehearse", lambda *_: (3600, 600, 3600))
    keys = {"SOLVER.MAX_EPOCH": 3, "TEST.EVAL_PERIOD": 2}
    hours = 3 * 2 + (3 * 48 + 48) // 6 + 2 * 24
    output = succeeds(*arguments(IDM, tmp_path, keys, "--dry-run"))
    assert f"about {hours // 24} days, {hours % 24}:0" in output


@pytest.mark.slow
def test_it_follows_a_resumed_or_continued_run_and_leaves_it_alone(idm_run, krc_run, tmp_path):
    run = shutil.copytree(idm_run, tmp_path / "run")
    before = snapshot(run)
    assert "already holds a run" in refusal(IDM, run, {}, "--dry-run")
    words = arguments(IDM, run, {"SOLVER.MAX_EPOCH": 5}, "--dry-run", "--resume", "--num-gpus", 2)
    assert steps_in(completes(start(words))) == [6]
    onward = {"KRC.FROM_RUN": krc_run, "DATASETS.NAMES": "small/prid", "DATASETS.TESTS": []}
    assert steps_in(succeeds(*arguments(KRC, tmp_path / "later", onward, "--dry-run"))) == [4]
    assert snapshot(tmp_path) == before
