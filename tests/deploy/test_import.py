"""A tracker's own model becomes one that every command takes."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from fastreid.modeling.backbones.osnet import OSBlock, OSNet
from PIL import Image
from sklearn.metrics import average_precision_score

import foreign
from reidbridge import Embedder
from support import USL, refusal, refuses, results, succeeds

IN_PIXELS = ["--mean", *foreign.MEAN, "--std", *foreign.STD]
IN_SHARES = ["--mean", 0.485, 0.456, 0.406, "--std", 0.229, 0.224, 0.225]


@pytest.fixture
def stock(tmp_path):
    return foreign.write_onnx(tmp_path / "stock.onnx")


@pytest.fixture
def crops(datasets):
    return sorted(datasets.glob("small/market/query/*"))[:7]


def imported(file, *flags):
    succeeds("import", file, *flags, "-o", output := file.with_name("imported.onnx"))
    return output


@pytest.mark.parametrize(
    "form", [{}, {"batch": 1}, {"batch": 3}, {"batch": 16}, {"kind": "float16"}], ids=str
)
def test_its_rows_are_the_files_own(form, crops, tmp_path):
    model = imported(foreign.write_onnx(tmp_path / "stock.onnx", **form), "--from", "boxmot")
    assert Embedder(model)(crops) == pytest.approx(foreign.rows_of(crops), abs=1e-4)


def test_one_feed_spelt_in_three_ways_is_one_model(stock, crops):
    spellings = (["--from", "BoxMOT"], IN_PIXELS, IN_SHARES)
    (model_id,) = {Embedder(imported(stock, *flags)).model_id for flags in spellings}
    blue_first = Embedder(imported(stock, *IN_PIXELS, "--bgr"))
    assert blue_first.model_id != model_id
    assert blue_first(crops) == pytest.approx(foreign.rows_of(crops, bgr=True), abs=1e-5)


@pytest.mark.parametrize("count", [1, 7])
def test_a_wrong_feed_is_refused_with_the_right_one(stock, crops, count, tmp_path):
    model = imported(stock, "--mean", 0, 0, 0, "--std", 1, 1, 1)
    message = refuses("embed", model, *crops[:count], "-o", tmp_path / "g.npz")
    assert "matches everyone" in message and "--from boxmot" in message
    assert "matches everyone" in refusal(USL, tmp_path / "run", {"MODEL.GUIDE": model})
    assert not (tmp_path / "g.npz").exists()


def test_one_person_or_a_blank_crop_is_no_sign_of_a_wrong_feed(guide, crops):
    embed = Embedder(guide)
    assert embed(Image.new("RGB", (16, 32), "grey")).shape == (1, 24)
    assert embed([crops[0]] * 20).shape == (20, 24)


def test_it_is_searched_and_scored(guide, site, tmp_path):
    query, gallery = (sorted(site.glob(f"{side}/*")) for side in ("query", "bounding_box_test"))
    cosines = foreign.rows_of(query) @ foreign.rows_of(gallery).T
    found = succeeds("search", guide, "--gallery", *gallery, "--query", query[0], "--top", 1)
    assert str(gallery[cosines[0].argmax()]) in found

    keys = ["MODEL.WEIGHTS", guide, "DATASETS.TESTS", site, "OUTPUT_DIR", tmp_path / "scores"]
    succeeds("train", "--eval-only", *keys)
    precisions = []
    for asked, row in zip(query, cosines, strict=True):
        counts = np.array([file.name[:7] != asked.name[:7] for file in gallery])
        same = np.array([file.name[:4] == asked.name[:4] for file in gallery])
        precisions.append(average_precision_score(same[counts], row[counts]))
    scores = results(tmp_path / "scores")["datasets"][str(site)]
    assert scores["mAP"] == pytest.approx(100 * np.mean(precisions))


@pytest.mark.slow
def test_a_torchreid_checkpoint_keeps_its_last_layer(crops, tmp_path):
    torch.manual_seed(0)
    backbone = OSNet([OSBlock] * 3, [2, 2, 2], [16, 64, 96, 128], "BN")
    fc = torch.nn.Sequential(torch.nn.Linear(128, 40), torch.nn.BatchNorm1d(40), torch.nn.ReLU())
    pixels = np.stack([Image.open(file).resize((128, 256), Image.BILINEAR) for file in crops[:4]])
    images = torch.tensor((pixels - foreign.MEAN) / foreign.STD).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        for layer in (*backbone.modules(), *fc):
            layer.momentum = 1.0  # so that one pass gives the norms these crops' statistics
        fc(backbone(images).mean((2, 3)))
        expected = F.normalize(fc.eval()(backbone.eval()(images).mean((2, 3))))
    state = backbone.state_dict(prefix="module.") | fc.state_dict(prefix="module.fc.")
    state["module.classifier.weight"] = torch.zeros(9, 40)
    torch.save({"state_dict": state, "epoch": 60}, file := tmp_path / "model.pth.tar-60")

    assert "reidbridge import" in refuses("embed", file, *crops, "-o", tmp_path / "g.npz")
    assert "reidbridge import" in refusal(USL, tmp_path / "run", {"MODEL.WEIGHTS": file})
    assert Embedder(imported(file))(crops[:4]) == pytest.approx(expected.numpy(), abs=1e-4)


def test_each_command_names_import_for_a_foreign_file(stock, guide, site, tmp_path):
    gallery = tmp_path / "g.npz"
    succeeds("embed", guide, site / "query", "-o", gallery)
    for words in (
        ["embed", stock, site, "-o", tmp_path / "other.npz"],
        ["search", stock, "--gallery", site, "--query", site],
        ["export", stock, "-o", tmp_path / "m.onnx"],
        ["migrate", guide, stock, gallery, "--images", site, "-o", tmp_path / "new.npz"],
        ["train", "--eval-only", "MODEL.WEIGHTS", stock, "DATASETS.TESTS", site],
    ):
        assert "reidbridge import" in refuses(*words), words
    for key in ("MODEL.GUIDE", "MODEL.WEIGHTS"):
        assert "reidbridge import" in refusal(USL, tmp_path / "run", {key: stock})


def test_bad_input_is_refused_and_nothing_is_lost(stock, guide, idm_run, tmp_path):
    def refused(file, *flags):
        return refuses("import", file, *flags, "-o", tmp_path / "out.onnx")

    assert "Add --from" in refused(stock)
    assert "either --from" in refused(stock, "--from", "boxmot", "--bgr")
    assert "one unit" in refused(stock, *IN_PIXELS[:4], *IN_SHARES[4:])
    assert "as it is" in refused(idm_run / "model_final.pth")
    (tmp_path / "cut.onnx").write_bytes(stock.read_bytes()[:99])
    assert "damaged" in refused(tmp_path / "cut.onnx", "--from", "boxmot")
    detector = onnx.parser.parse_model("""<ir_version: 7, opset_import: ["": 12]>
        yolo (float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) {y = Relu(x)}""")
    onnx.save(detector, tmp_path / "yolo.onnx")
    assert "not its detector" in refused(tmp_path / "yolo.onnx", "--from", "ultralytics")
    assert not (tmp_path / "out.onnx").exists()
    assert "overwritten" in refuses("import", stock, "--from", "boxmot", "-o", stock)
    assert "overwritten" in refuses("export", idm_run, "-o", guide)
