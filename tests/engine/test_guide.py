"""MODEL.GUIDE is learnt from, compared with, and deployed with the model."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import log_softmax, softmax
from sklearn.metrics import adjusted_rand_score

import foreign
from reidbridge import Embedder, Outputs
from reidbridge.deploy.joining import fit_guide
from reidbridge.evaluation.verdicts import advice
from reidbridge.modeling.losses.base import Guidance
from reidbridge.modeling.losses.guide import GuideLoss
from scores import assert_map_is_the_models
from support import TRACKED, USL, records, refusal, results, saved, succeeds, train


def test_the_loss_compares_each_rows_softmax_over_the_others():
    rng = np.random.default_rng(0)
    own, table, indices = rng.normal(size=(6, 5)), rng.normal(size=(9, 3)), rng.permutation(9)[:6]
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    units, expected = own / np.linalg.norm(own, axis=1, keepdims=True), 0
    for row in range(6):
        others = np.arange(6) != row
        taught = softmax(table[indices][others] @ table[indices[row]] / 0.2)
        expected -= taught @ log_softmax(units[others] @ units[row] / 0.2) / 6
    own, indices, guidance = torch.tensor(own), torch.tensor(indices), torch.tensor(table)
    outputs = Outputs(own, own, own, indices, indices, indices, 0, guidance=Guidance(guidance, 0.4))
    assert GuideLoss()(outputs)["loss_guide"].item() == pytest.approx(expected)


def test_whitening_shrinks_what_varies_within_a_person(guide):
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(400) // 10
    rows = torch.randn(40, 4, generator=generator)[labels]
    rows[:, 0] += 2 * torch.randn(400, generator=generator)
    fitted = fit_guide(guide.read_bytes(), rows, labels, None)
    assert fitted["whitening"].diagonal().tolist() == pytest.approx([5**-0.5, 1, 1, 1], abs=1e-3)
    later = fit_guide(guide.read_bytes(), rows.flip(1), labels, fitted)
    expected = [3**-0.5, 1, 1, 3**-0.5]
    assert later["whitening"].diagonal().tolist() == pytest.approx(expected, abs=1e-3)


def test_a_guide_gives_better_clusters_and_fades(guide, tmp_path):
    keys = {"DATASETS.TARGETS": "GeneratedPlaza", "DATASETS.TESTS": [], "CLUSTER.COLOURS": 0}
    keys["SOLVER.BASE_LR"] = 1e-9
    found = []
    for name, more in (("alone", {}), ("guided", {"MODEL.GUIDE": guide})):
        run = train(USL, tmp_path / name, keys | more)
        paths, _, labels, *_ = zip(*saved(run)["progress"]["history"][0]["crops"], strict=True)
        found.append(adjusted_rand_score([path.split("/")[-1][:4] for path in paths], labels))
    assert found[1] > found[0] + 0.1
    assert len(records(run, "loss_guide")) == 1  # a joined guide is distilled for one epoch
    run = train(USL, tmp_path / "apart", keys | more | {"MODEL.JOIN_GUIDE": False})
    first, second = (step["loss_guide"] for step in records(run, "loss_guide"))
    assert second / first == pytest.approx(0.5**0.5, abs=0.1)


def test_the_verdict_the_report_and_export_compare_with_the_guide(guided_run, usl_run, tmp_path):
    found = results(guided_run)
    assert found["evidence"]["small/tracks.csv"]["baseline"] == "guide"
    theirs = found["guide"]["small/market"]["mAP"]
    assert f"against {theirs:.1f} on small/market" in found["advice"]
    run = shutil.copytree(guided_run, tmp_path / "run")
    succeeds("report", run)
    for text in ((run / name).read_text() for name in ("report.html", "log.txt")):
        assert found["advice"] in text
    assert "ImageNet" in results(usl_run)["advice"] and "MODEL.GUIDE" in results(usl_run)["advice"]


@pytest.mark.parametrize(
    ("verdict", "gain", "keep"),
    [
        ("better", None, False),
        ("unclear", None, True),
        ("worse", None, True),
        (None, None, True),
        (None, 1, False),
        (None, 0, True),
        ("unclear", 1, False),
        ("worse", 1, True),
        ("better", -1, True),
    ],
)
def test_users_keep_their_model_unless_ours_is_ahead(verdict, gain, keep):
    evidence = {"verdict": verdict, "before": 1, "after": 2, "tracks": 3} if verdict else {}
    theirs = {} if gain is None else {"test": {"mAP": 50 - gain}}
    assert advice(evidence, {"test": {"mAP": 50}}, theirs).startswith("Keep your model") == keep


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["any batch", "fixed batch", "checkpoint"])
def test_the_joined_model_needs_no_other_file(kind, idm_run, site, tmp_path):
    guide, keys = tmp_path / "guide.onnx", {"SOLVER.MAX_EPOCH": 1}
    if kind == "checkpoint":
        guide = shutil.copy(idm_run / "model_final.pth", tmp_path / "guide.pth")
    else:
        form = {"batch": 3, "kind": "float16"} if kind == "fixed batch" else {}
        stock = foreign.write_onnx(tmp_path / "stock.onnx", **form)
        succeeds("import", stock, "--from", "boxmot", "-o", guide)
        keys |= dict.fromkeys(["INPUT.SIZE_TRAIN", "INPUT.SIZE_TEST"], (32, 16))
    run = train(USL, tmp_path / "run", keys | {"MODEL.GUIDE": guide})
    files = sorted((site / "query").iterdir())[:7]
    size = Embedder(guide).runtime.resize.size[::-1]
    theirs = Embedder(guide)(Image.open(file).resize(size, Image.BICUBIC) for file in files)
    guide.unlink()

    rows, fitted = Embedder(run)(files), saved(run, "model_final.pth")["guide"]
    whitened = (theirs - fitted["mean"].numpy()) @ fitted["whitening"].numpy()
    cosines = torch.cosine_similarity(torch.tensor(rows[:, 24:]), torch.tensor(whitened))
    assert cosines.min() > 0.9999
    assert_map_is_the_models(run, "small/market")
    assert results(run)["advice"] in succeeds("export", run, "-o", tmp_path / "m.onnx")
    exported = Embedder(tmp_path / "m.onnx")
    assert exported(files) == pytest.approx(rows, abs=1e-3)
    assert exported.runtime.guide_width == theirs.shape[1]
    assert str(tmp_path).encode() not in (run / "model_final.pth").read_bytes()
    succeeds("train", "--eval-only", "MODEL.WEIGHTS", run / "model_final.pth")
    assert results(run / "eval")["datasets"] == results(run)["datasets"]


@pytest.mark.slow
def test_an_export_with_the_flip_test_holds_the_guide_twice(guide, site, tmp_path):
    run = train(USL, tmp_path, {"MODEL.GUIDE": guide, "TEST.FLIP.ENABLED": True})
    succeeds("export", run, "--for", "ultralytics", "-o", tmp_path / "m.onnx")
    files = sorted((site / "query").iterdir())
    assert Embedder(tmp_path / "m.onnx")(files) == pytest.approx(Embedder(run)(files), abs=1e-4)


def test_a_guide_may_teach_without_being_deployed(guide, site, tmp_path):
    keys = TRACKED | {"MODEL.GUIDE": guide, "SOLVER.MAX_EPOCH": 1}
    alone, joined = (
        Embedder(train(USL, tmp_path / str(joins), keys | {"MODEL.JOIN_GUIDE": joins}))
        for joins in (False, True)
    )
    file = site / "query/0009_c1_00.jpg"
    assert alone(file) == pytest.approx(joined(file)[:, :24] / 0.6**0.5, abs=1e-5)
    assert alone.model_id != joined.model_id


def test_resuming_takes_the_same_guide_wherever_it_lies(guide, idm_run, tmp_path):
    run = train(USL, tmp_path / "run", {"MODEL.GUIDE": guide, "SOLVER.MAX_EPOCH": 1})
    other = {"MODEL.GUIDE": idm_run, "MODEL.JOIN_GUIDE": True}
    assert "another guide" in refusal(USL, run, other, "--resume")
    assert "MODEL.GUIDE was" in refusal(USL, run, {}, "--resume")
    train(USL, run, {"MODEL.GUIDE": shutil.copy(guide, tmp_path / "moved.onnx")}, "--resume")
    assert results(run)["epochs"] == [2]
