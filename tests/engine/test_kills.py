"""However a run is stopped, --resume ends with the weights of an unbroken one."""

import random
import signal

import pytest
import torch

from support import (
    IDM,
    KRC,
    STREAM,
    TRACKED,
    USL,
    arguments,
    assert_same_weights,
    completes,
    finish,
    last_periodic,
    records,
    results,
    start,
    train,
)

WORKERS = {"DATALOADER.NUM_WORKERS": 2, "DATALOADER.CACHE_GB": 0}


def killed(words, fault):
    code, output = finish(start([*words, "--resume"], fault))
    assert code == -signal.SIGKILL, output


def test_sigkill_in_a_save(idm_run, tmp_path):
    killed(arguments(IDM, tmp_path, WORKERS), "save:2")
    assert [file.name for file in tmp_path.glob("*.pth")] == ["model_0000002.pth"]
    assert_same_weights(train(IDM, tmp_path, WORKERS, "--resume"), idm_run)
    assert records(tmp_path, "iteration") == records(idm_run, "iteration")


def test_sigkill_between_sites_and_in_an_epoch(krc_run, tmp_path):
    for fault in ("site_start:3", "epoch:3"):
        killed(arguments(KRC, tmp_path, WORKERS), fault)
    assert_same_weights(train(KRC, tmp_path, WORKERS, "--resume"), krc_run)


@pytest.mark.parametrize("fault", ["epoch:3", "SIGTERM:3"])
def test_a_guided_run_keeps_its_average_and_its_starting_score(guided_run, guide, fault, tmp_path):
    keys = TRACKED | {"MODEL.GUIDE": guide}
    code, output = finish(start(arguments(USL, tmp_path, keys), fault))
    assert code == (-signal.SIGKILL if fault == "epoch:3" else 143), output
    assert_same_weights(train(USL, tmp_path, keys, "--resume"), guided_run)
    assert results(tmp_path) == results(guided_run)


def test_ctrl_c_saves_in_the_middle_of_an_epoch(stream_run, tmp_path):
    code, output = finish(start(arguments(STREAM, tmp_path, WORKERS), "SIGINT:7"))
    assert (code, "Traceback" in output) == (130, False), output
    position = last_periodic(tmp_path)["progress"]
    assert (position["site"], position["epoch"], position["step"]) == (1, 1, 1)
    assert_same_weights(train(STREAM, tmp_path, {}, "--resume"), stream_run)


@pytest.mark.slow
def test_sigterm_saves_two_processes_and_a_dead_rank_stops_the_other(tmp_path):
    words = arguments(IDM, tmp_path, WORKERS, "--num-gpus", 2, "--resume")
    code, output = finish(start(words, "SIGTERM:1"))
    assert (code, "Traceback" in output) == (143, False), output
    assert last_periodic(tmp_path)["progress"]["iteration"] == 1
    code, output = finish(start(words, "rank:2"))
    assert (code, "process 1 terminated with signal SIGKILL" in output) == (1, True), output
    assert last_periodic(tmp_path)["progress"]["iteration"] == 2


def test_a_dead_loader_worker_stops_the_run(tmp_path):
    code, output = finish(start(arguments(IDM, tmp_path, WORKERS), "worker:9"))
    assert (code, "DataLoader worker" in output) == (1, True), output


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("config", [IDM, KRC, USL])
def test_sweep(config, processes, guide, tmp_path, request):
    """make kill-sweep. Each kill comes at a seeded moment after the last resume."""
    if not (kills := request.config.getoption("--kills")):
        pytest.skip("the long sweep runs with --kills N")
    kinds = ["epoch", "save"] if config != KRC else ["site_end", "epoch", "site_start", "save"]
    settings = WORKERS | {
        "SOLVER.MAX_EPOCH": 2 * kills if config != KRC else 2,
        "SOLVER.ITERS_PER_EPOCH": 3,
    }
    if config == USL:
        settings |= TRACKED | {"MODEL.GUIDE": guide}
    if config == KRC:
        settings["KRC.PER_SITE"] = [[3, "SOLVER.MAX_EPOCH", 2 * kills]]
    unbroken, broken = (
        arguments(config, tmp_path / name, settings, "--num-gpus", processes) for name in "ab"
    )
    completes(start(unbroken))
    rng = random.Random(f"{config} {processes}")
    for kill in range(kills):
        kind = kinds[kill] if kill < len(kinds) else rng.choice(["epoch", "save"])
        moment = {"epoch": rng.randint(1, 6), "save": rng.randint(1, 2)}.get(kind, 1)
        killed(broken, f"{kind}:{moment}")
        assert all(torch.load(file, weights_only=True) for file in (tmp_path / "b").glob("*.pth"))
    completes(start([*broken, "--resume"]))
    assert_same_weights(tmp_path / "a", tmp_path / "b")
