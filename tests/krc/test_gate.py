import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import minimize

import reidbridge
from reidbridge.krc.gate import MemoryGate
from support import STREAM, assert_same_weights, results, saved, train


@pytest.fixture(scope="module")
def ungated_run(datasets, tmp_path_factory):
    return train(STREAM, tmp_path_factory.mktemp("ungated"), {"KRC.MEMORY_GATE": False})


def two_sites(earlier, newest, apart):
    torch.manual_seed(0)
    shift = torch.eye(8)[0] * apart
    return torch.randn(earlier, 8) + shift, torch.randn(newest, 8) - shift


def test_the_fit_is_a_logistic_regression_in_which_both_sides_count_equally():
    earlier, newest = two_sites(30, 90, apart=1)

    def objective(values):
        weight, bias = values[:-1], values[-1]
        old, new = (F.normalize(side).numpy() @ weight + bias for side in (earlier, newest))
        errors = np.logaddexp(0, -old).mean() + np.logaddexp(0, new).mean()
        return 120 / 2 * errors + weight @ weight / 2

    gate = MemoryGate.telling_apart(earlier, newest)
    found = torch.cat([gate.weight[0], gate.bias]).numpy()
    assert found == pytest.approx(minimize(objective, np.zeros(9)).x, abs=0.01)


def test_the_memory_speaks_at_earlier_sites_and_is_silent_at_the_newest():
    earlier, newest = two_sites(500, 500, apart=10)
    gate, working = MemoryGate.telling_apart(earlier, newest), 7 * torch.randn(500, 8)
    for memory, say in ((earlier, 1), (newest, 0)):
        expected = torch.cat([F.normalize(working), say * F.normalize(memory)], 1)
        torch.testing.assert_close(gate(working, memory), expected, atol=0.03, rtol=0)


def test_the_gate_changes_embeddings_and_their_identifier_only(stream_run, ungated_run, site):
    weights = saved(stream_run)["model"]
    gate = MemoryGate(24)
    gate.load_state_dict({name: weights.pop(f"gate.{name}") for name in ("weight", "bias")})
    torch.testing.assert_close(weights, saved(ungated_run)["model"], rtol=0, atol=0)

    files = sorted((site / "query").iterdir())
    gated, plain = (reidbridge.Embedder(run, device="cpu") for run in (stream_run, ungated_run))
    expected = F.normalize(gate(*torch.from_numpy(plain(files)).chunk(2, 1)))
    assert np.abs(gated(files) - expected.numpy()).max() < 1e-5
    assert gated.model_id != plain.model_id


def test_a_checkpoint_without_a_gate_keeps_its_scores(ungated_run, tmp_path):
    train(STREAM, tmp_path, {"MODEL.WEIGHTS": ungated_run / "model_final.pth"}, "--eval-only")
    assert results(tmp_path)["datasets"] == results(ungated_run)["datasets"]


def test_resuming_gives_a_finished_run_its_gate(stream_run, ungated_run, tmp_path):
    run = shutil.copytree(ungated_run, tmp_path / "run")
    assert_same_weights(train(STREAM, run, {}, "--resume"), stream_run)
