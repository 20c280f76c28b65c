import numpy as np
import pytest
import torch

from reidbridge import Embedder
from reidbridge.engine.step import TrainingStep
from support import IDM, KRC, STREAM, arguments, completes, records, results, start, train

pytestmark = pytest.mark.cuda

GPU = {"MODEL.DEVICE": "cuda"}
FIRST_STEP = {"SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 1, "CLUSTER.ORACLE": True}


def first_loss(run):
    return records(run, "total_loss")[0]["total_loss"]


@pytest.mark.parametrize("key", ["SOLVER.AMP.ENABLED", "MODEL.COMPILE"])
def test_a_step_is_the_cpus(tmp_path, key):
    on_cpu = train(IDM, tmp_path / "cpu", FIRST_STEP)
    on_gpu = train(IDM, tmp_path / "gpu", FIRST_STEP | GPU | {key: True})
    assert first_loss(on_gpu) == pytest.approx(first_loss(on_cpu), rel=0.05)


@pytest.mark.parametrize("config", [IDM, KRC, STREAM])
def test_no_later_step_waits_for_the_device_and_the_run_resumes(config, tmp_path, monkeypatch):
    def strictly(self, batch, rate, steps_done):
        """A site's first step may wait while cuDNN chooses its kernels."""
        torch.cuda.set_sync_debug_mode("error" if steps_done else "default")
        try:
            return step(self, batch, rate, steps_done)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    step = TrainingStep.__call__
    monkeypatch.setattr(TrainingStep, "__call__", strictly)
    settings = GPU | {"SOLVER.AMP.ENABLED": True, "DATALOADER.NUM_WORKERS": 2}
    train(config, tmp_path, settings)
    found = results(train(config, tmp_path, settings | {"SOLVER.MAX_EPOCH": 3}, "--resume"))
    assert (found["finished"], found["epochs"][-1]) == (True, 3)


def test_embeddings_are_the_cpus(idm_run, site):
    images = sorted((site / "query").iterdir())
    on_cpu, on_gpu = (Embedder(idm_run, device=device)(images) for device in ("cpu", "cuda"))
    assert np.allclose(on_cpu, on_gpu, atol=1e-4)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_give_the_loss_of_one(tmp_path):
    completes(start(arguments(IDM, tmp_path / "two", FIRST_STEP | GPU, "--num-gpus", 2)))
    one = train(IDM, tmp_path / "one", FIRST_STEP | GPU)
    assert first_loss(tmp_path / "two") == pytest.approx(first_loss(one), rel=0.01)
