import sys

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import reidbridge
from reidbridge.deploy.exporters import trial
from scores import assert_map_is_the_models, embedding_with
from support import IDM, completes, refuses, start, succeeds, train

# What a tracker does with an export. The first lines are what fastreid 1.4.0 needs to import today.
TRACKER = """
import collections.abc, sys, types, torch
collections.Mapping = collections.abc.Mapping
sys.modules["torch._six"] = types.SimpleNamespace(string_classes=str)
sys.path.append(sys.argv[1])
from fastreid.config import get_cfg
from fastreid.data.transforms import build_transforms
from fastreid.engine import DefaultPredictor
from PIL import Image

cfg = get_cfg()
cfg.merge_from_file(sys.argv[2])
cfg.MODEL.DEVICE = "cpu"
images = torch.stack([build_transforms(cfg, False)(Image.open(path)) for path in sys.argv[4:]])
torch.save(torch.nn.functional.normalize(DefaultPredictor(cfg)(images)), sys.argv[3])
assert "reidbridge" not in sys.modules
"""


def test_onnx_equals_the_embedder_at_any_batch_size(any_run, site, tmp_path):
    succeeds("export", any_run, "-o", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert [(given.type, given.shape) for given in session.get_inputs()] == [
        ("tensor(float)", ["batch", 3, 24, 12])
    ]
    files = sorted((site / "query").iterdir())
    images = np.stack([Image.open(file).resize((12, 24), Image.BICUBIC) for file in files])
    expected = reidbridge.Embedder(any_run, device="cpu")(files)
    for count in (1, 7):
        (found,) = session.run(
            None, {"images": images[:count].transpose(0, 3, 1, 2).astype(np.float32)}
        )
        assert np.abs(found - expected[:count]).max() < 1e-4


def test_an_export_that_fails_its_check_is_not_written(tmp_path, monkeypatch):
    run = train(IDM, tmp_path, {"MODEL.BACKBONE.STEM_POOL": "fastreid"})
    monkeypatch.setattr(trial, "TOLERANCE", -1)
    assert "Nothing was written" in refuses("export", run, "--for", "fastreid", "-o", run / "m.pth")
    assert not list(run.glob("m.*"))


@pytest.mark.slow
def test_the_own_data_recipe_runs_in_fast_reid_without_reidbridge(site, tmp_path):
    keys = {
        "MODEL.BACKBONE.NAME": "build_resnet_backbone",
        "MODEL.BACKBONE.DEPTH": "18x",
        "SOLVER.MAX_EPOCH": 1,
    }
    run = train(
        "configs/IDM/own_data.yml",
        tmp_path,
        keys | {"DATASETS.NAMES": "VIPeR", "DATASETS.TARGETS": site},
    )
    assert "same embeddings" in succeeds(
        "export", run, "--for", "fastreid", "-o", tmp_path / "m.pth"
    )
    files = sorted((site / "query").iterdir())
    words = [f"{reidbridge.__path__[0]}/_vendor", tmp_path / "m.yaml", tmp_path / "rows.pt", *files]
    completes(start(words, program=[sys.executable, "-c", TRACKER]))
    expected = reidbridge.Embedder(run, device="cpu")(files)
    assert np.abs(torch.load(tmp_path / "rows.pt").numpy() - expected).max() < 1e-4


def test_an_inexact_export_says_why_and_can_be_scored(krc_run, tmp_path):
    output = succeeds("export", krc_run, "--for", "fastreid", "-o", tmp_path / "m.pth")
    assert all(cause in output for cause in ("working model", "torchvision", "--eval-only"))
    config = ["--config-file", tmp_path / "m.yaml", "OUTPUT_DIR", tmp_path]
    succeeds("train", "--eval-only", *config, "DATASETS.TESTS", "small/market")
    working = reidbridge.load_model(krc_run).working
    working.backbone.maxpool = torch.nn.MaxPool2d(3, 2, ceil_mode=True)  # fast-reid's stem pool
    assert_map_is_the_models(tmp_path, "small/market", embedding_with(working))
