import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from reidbridge import Embedder, load_config
from reidbridge.modeling.baseline import build_baseline
from support import (
    SMALL,
    assert_same_weights,
    completes,
    last_periodic,
    records,
    refusal,
    start,
    train,
)


def test_spcl_trains_on_every_image(tmp_path):
    run = train("configs/baselines/spcl_cpu_small.yml", tmp_path, {"CLUSTER.MIN_SAMPLES": 30})
    found = records(run, "clusters")[0]
    assert (found["clusters"], found["outlier_share"]) == (48, 0)
    assert len(last_periodic(run)["model"]["losses.HybridMemoryLoss.memory"]) == 8 + 48


@pytest.mark.parametrize("method", ["spcl", "cluster_contrast", "icarl", "ucir"])
def test_each_resumes_bit_for_bit(method, tmp_path):
    config = f"configs/baselines/{method}_cpu_small.yml"
    whole = train(config, tmp_path / "whole")
    stopped = shutil.copytree(whole, tmp_path / "stopped")
    for file in (max(stopped.glob("model_0*")), *stopped.glob("*[el].pth")):
        file.unlink()
    assert_same_weights(train(config, stopped, {}, "--resume"), whole)


def test_ucir_needs_a_cosine_classifier(tmp_path):
    config = "configs/baselines/ucir_cpu_small.yml"
    assert "CosSoftmax" in refusal(config, tmp_path, {"MODEL.HEADS.CLS_LAYER": "Linear"})


def test_icarls_rows_start_without_what_all_embeddings_share():
    torch.manual_seed(0)
    head = build_baseline(load_config("configs/baselines/icarl_cpu_small.yml", SMALL)).heads
    head.resize(0, 12)
    people = F.normalize(torch.randn(12, head.weight.shape[1]))
    head.write_centroids(people + 5, torch.arange(12))
    torch.testing.assert_close(head.weight.detach(), F.normalize(people - people.mean(0)))


@pytest.mark.slow
def test_a_new_process_embeds_with_icarls_head(site, tmp_path):
    run = train("configs/baselines/icarl_cpu_small.yml", tmp_path / "run")
    words = ["embed", run, site / "query", "-o", tmp_path / "rows.npz"]
    completes(start([*map(str, words), "--import", "tests/tiny_backbone.py"]))
    assert np.load(tmp_path / "rows.npz")["embeddings"].shape == (8, 24)


def test_icarl_goes_on_from_a_finished_run_as_one_run_would(tmp_path):
    config, sites = "configs/baselines/icarl_cpu_small.yml", ["small/viper", "small/market"]
    first = train(config, tmp_path / "first", {"DATASETS.NAMES": sites[:1]})
    later = train(config, tmp_path / "later", {"DATASETS.NAMES": sites[1:], "KRC.FROM_RUN": first})
    assert_same_weights(later, train(config, tmp_path / "whole", {"DATASETS.NAMES": sites}))
    assert Embedder(later / "run_state.pth").model_id == Embedder(later).model_id
