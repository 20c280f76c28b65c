"""ONNX files fed as Ultralytics and BoxMOT feed them. `make tracker-check` runs the real ones."""

import json
import re
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
import yaml
from PIL import Image

import reidbridge
from reidbridge.deploy.exporters.measured import last_site, tracker_threshold
from support import IDM, results, saved, succeeds, train

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
SCALING = {
    "onnx": lambda pixels: pixels,
    "ultralytics": lambda pixels: pixels / 255,
    "boxmot": lambda pixels: (pixels / 255 - MEAN) / DEVIATION,
}


def crops(site):
    files = sorted((site / "query").iterdir())
    return np.stack([Image.open(file).resize((12, 24), Image.BILINEAR) for file in files])


def fed(session, pixels, program):
    times = session.get_inputs()[0].shape[2] // pixels.shape[1]
    pixels = pixels.repeat(times, 1).repeat(times, 2)
    images = SCALING[program](np.float32(pixels)).transpose(0, 3, 1, 2)
    return session.run(None, {"images": images})[0]


def exported(checkpoint, program, path):
    said = succeeds("export", checkpoint, "--for", program, "-o", path)
    session = onnxruntime.InferenceSession(path)
    contract = json.loads(session.get_modelmeta().custom_metadata_map["reidbridge_input"])
    pixels = np.float32([0, 100, 255])
    stated = (pixels - contract["offset"]) / contract["scale"]
    assert stated == pytest.approx(SCALING[program](pixels), abs=1e-5)
    assert session.get_inputs()[0].shape == ["batch", 3, *contract["size"]]
    assert contract["box"] == ([1.02, 10] if program == "ultralytics" else [1, 0])
    return session, said


def test_ultralytics_gets_the_right_rows_and_its_own_unit(idm_run, site, tmp_path):
    path = tmp_path / "my: #1.onnx"
    session, said = exported(idm_run, "ultralytics", path)
    expected = reidbridge.Embedder(idm_run, device="cpu")(crops(site))
    assert np.abs(fed(session, crops(site), "ultralytics") - expected).max() < 1e-4
    assert np.abs(reidbridge.Embedder(path)(crops(site)) - expected).max() < 1e-4

    # A large person in a fine check, shrunk as the trackers do it: without antialiasing.
    large = np.float32(crops(site)).repeat(2, 1).repeat(2, 2)
    large = large + 40 * (np.indices(large.shape[1:3]).sum(0) % 2 * 2 - 1)[..., None]
    size = session.get_inputs()[0].shape[2:]
    shrunk = F.interpolate(torch.tensor(large).permute(0, 3, 1, 2), size).permute(0, 2, 3, 1)
    assert np.abs(fed(session, shrunk.numpy(), "ultralytics") - expected).max() < 1e-4

    cosine = results(idm_run)["datasets"]["small/market"]["threshold@FAR=1%"]
    assert yaml.safe_load("\n".join(re.findall(r"^  .*", said, re.M))) == {
        "with_reid": True,
        "model": str(path),
        "appearance_thresh": pytest.approx((1 + cosine) / 2, abs=5e-4),
    }


def test_boxmot_gets_the_right_rows_of_a_model_that_crops(site, tmp_path):
    keys = {"INPUT.CROP.ENABLED": True, "INPUT.CROP.SIZE": [20, 10], "INPUT.SIZE_TRAIN": [20, 10]}
    run = train(IDM, tmp_path / "run", keys | {"SOLVER.MAX_EPOCH": 1})
    session, said = exported(
        shutil.copy(run / "model_final.pth", tmp_path), "boxmot", run / "m.onnx"
    )
    expected = reidbridge.Embedder(run, device="cpu")(crops(site))
    assert np.abs(fed(session, crops(site), "boxmot") - expected).max() < 1e-4
    assert all(text in said for text in ("appearance_thresh=0.400", "a guess, a cosine of 0.6"))


def test_the_plain_file_refuses_what_either_tracker_feeds(idm_run, site, tmp_path):
    session, _ = exported(idm_run, "onnx", tmp_path / "m.onnx")
    for tracker in ("ultralytics", "boxmot"):
        with pytest.raises(Exception, match="must be 0-255: for a tracker, use reidbridge export"):
            fed(session, crops(site), tracker)
    for sound in (crops(site) // 128, crops(site) * 0, crops(site) / 3):  # dark, black, fractional
        assert np.linalg.norm(fed(session, sound, "onnx"), axis=1) == pytest.approx(1)
    succeeds("export", idm_run, "--for", "boxmot", "-o", tmp_path / "m.onnx")  # over its own file


@pytest.mark.parametrize(
    ("pairs", "measured", "cosine"), [(30, 0.4, 0.4), (29, 0.4, 0.6), (0, 0.8, 0.8)]
)
def test_held_out_tracks_give_the_threshold_unless_few_make_it_lax(
    usl_run, tmp_path, pairs, measured, cosine
):
    state = saved(usl_run)
    found = {"threshold@FAR=1%": measured, "pairs_seen_together": pairs}
    assert state["progress"]["history"][0]["evidence"].keys() >= found.keys()
    state["progress"]["history"][0]["evidence"] |= found
    torch.save(state, tmp_path / "state.pth")
    assert tracker_threshold(last_site(tmp_path / "state.pth"))[0] == cosine
