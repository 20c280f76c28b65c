import math

import pytest

from reidbridge import load_config
from support import ROOT, records, results, train

SHIPPED = sorted(
    file.relative_to(ROOT).as_posix()
    for file in (ROOT / "configs").rglob("*.yml")
    if not file.name.startswith("Base") and file.parent.name != "parts"
)


@pytest.mark.parametrize("config", SHIPPED)
def test_every_config_trains_and_scores(config, tmp_path):
    settings = {"SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 1, "KRC.PER_SITE": []}
    if "own_data" in config:
        settings |= {f"DATASETS.{key}": "small/market" for key in ("TARGETS", "TESTS")}
        settings |= {"DATASETS.NAMES": "small/viper"}
    run = train(config, tmp_path, settings)
    assert all(math.isfinite(step["total_loss"]) for step in records(run, "total_loss"))
    assert results(run)["datasets"].keys() >= set(load_config(config).DATASETS.TESTS)
    assert all(0 < scores["mAP"] <= 100 for scores in results(run)["datasets"].values())


def test_no_two_configs_share_a_folder():
    assert len({load_config(config).OUTPUT_DIR for config in SHIPPED}) == len(SHIPPED)
