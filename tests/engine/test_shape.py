import pytest
from PIL import Image

from reidbridge import Embedder
from support import TINY, results, succeeds, train


@pytest.mark.parametrize("chosen", [False, True])
def test_wide_crops_get_an_input_of_their_shape_unless_one_is_chosen(
    site, tmp_path, monkeypatch, chosen
):
    for file in site.glob("*/*"):
        Image.open(file).resize((64, 32)).save(file)
    for key in () if chosen else ("INPUT.SIZE_TRAIN", "INPUT.SIZE_TEST"):
        monkeypatch.delitem(TINY, key)
    config, keys = "configs/USL/quickstart.yml", {"DATASETS.TARGETS": site, "DATASETS.TESTS": site}
    keys |= {"INPUT.FLIP.ENABLED": False, "SOLVER.SCHED": "MultiStepLR"}
    run = train(config, tmp_path / "run", keys | {"SOLVER.MAX_EPOCH": 1})
    train(config, run, keys, "--resume")
    assert Embedder(run).runtime.resize.size == ((24, 12) if chosen else (32, 64))
    keys = ["MODEL.WEIGHTS", run / "model_final.pth", "OUTPUT_DIR", tmp_path / "again"]
    succeeds("train", "--eval-only", *keys)
    assert results(tmp_path / "again")["datasets"] == results(run)["datasets"]
