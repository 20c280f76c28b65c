"""Several gloo processes compute what one does."""

import socket
import sys

import pytest
import torch

from support import (
    IDM,
    KRC,
    ROOT,
    STREAM,
    TRACKED,
    USL,
    arguments,
    completes,
    finish,
    last_periodic,
    records,
    results,
    start,
    train,
)

# After one step from rest, SGD's momentum is the gradient.
ONE_STEP = {"SOLVER.OPT": "SGD", "SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 1}


def assert_same_step(run, config, tmp_path, gradient_scale=1, keys=ONE_STEP):
    alone = train(config, tmp_path / "alone", keys)
    for found, expected in zip(records(run, "lr"), records(alone, "lr"), strict=True):
        assert found == pytest.approx(expected, abs=1e-4)
    found, expected = last_periodic(run), last_periodic(alone)
    assert len(expected["solver"]["optimizer"]) > 30
    torch.testing.assert_close(
        found["solver"], expected["solver"], atol=1e-4 * gradient_scale, rtol=0
    )
    torch.testing.assert_close(found["model"], expected["model"], atol=1e-4, rtol=0)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.slow
def test_idm_in_two_processes_and_its_checkpoints_score(tmp_path):
    run, script = tmp_path / "two", [sys.executable, ROOT / "tools/train_net.py"]
    completes(start(arguments(IDM, run, ONE_STEP, "--num-gpus", 2)[1:], program=script))
    assert_same_step(run, IDM, tmp_path)
    scored = train(
        IDM, tmp_path / "eval", {"MODEL.WEIGHTS": run / "model_final.pth"}, "--eval-only"
    )
    found, expected = (results(folder)["datasets"]["small/market"] for folder in (scored, run))
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_krc_across_site_boundaries_on_two_of_fast_reids_machines(tmp_path):
    flags = ["--num-machines", 2, "--dist-url", f"tcp://127.0.0.1:{free_port()}"]
    run = tmp_path / "two"
    for machine in [
        start(arguments(KRC, run, ONE_STEP, *flags, "--machine-rank", n)) for n in (0, 1)
    ]:
        completes(machine)
    assert_same_step(run, KRC, tmp_path)


@pytest.mark.slow
def test_stream_on_two_of_torchruns_machines(tmp_path):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
    ]
    torchrun.append(f"--master-port={free_port()}")
    words = arguments(STREAM, tmp_path / "two", ONE_STEP)
    for machine in [
        start(words, program=[*torchrun, f"--node-rank={n}", "-m", "reidbridge"]) for n in (0, 1)
    ]:
        completes(machine)
    # The proxy loss divides by its temperature, so gradients reach 6 and rounding grows with them.
    assert_same_step(tmp_path / "two", STREAM, tmp_path, gradient_scale=6)


@pytest.mark.slow
def test_tracks_and_a_guide_in_two_processes(guide, tmp_path):
    keys = ONE_STEP | TRACKED | {"MODEL.GUIDE": guide}
    completes(start(arguments(USL, tmp_path / "two", keys, "--num-gpus", 2)))
    assert_same_step(tmp_path / "two", USL, tmp_path, gradient_scale=6, keys=keys)
    found, expected = (results(tmp_path / run)["evidence"] for run in ("two", "alone"))
    assert found["small/tracks.csv"] == pytest.approx(expected["small/tracks.csv"], abs=0.01)
    # DDP learns in the first step that no loss reads the classifier, and must go on without it.
    completes(start(arguments(USL, tmp_path / "longer", TRACKED, "--num-gpus", 2)))


@pytest.mark.slow
def test_steps_with_and_without_exemplars_in_two_processes(guided_run, tmp_path):
    keys = ONE_STEP | {"SOLVER.ITERS_PER_EPOCH": 5, "SOLVER.BASE_LR": 1e-7}
    keys |= {"DATASETS.TARGETS": "small/cuhk03", "KRC.FROM_RUN": guided_run}
    completes(start(arguments(USL, tmp_path / "two", keys, "--num-gpus", 2)))
    assert_same_step(tmp_path / "two", USL, tmp_path, gradient_scale=6, keys=keys)


@pytest.mark.slow
def test_a_process_count_that_splits_a_group_is_refused_once(tmp_path):
    code, output = finish(
        start(arguments(IDM, tmp_path, {"MODEL.BN.GROUP_SIZE": 16}, "--num-gpus", 2))
    )
    assert code == 1
    assert output.count("Use SOLVER.IMS_PER_BATCH 64") == 1
    assert "Traceback" not in output
