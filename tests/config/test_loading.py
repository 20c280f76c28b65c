import re

import fastreid.config
import pytest

from reidbridge import UserError, load_config
from reidbridge.config import get_cfg, parse_config
from reidbridge.config.choices import leaves
from support import IDM, ROOT, arguments, refusal, succeeds


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"SOLVER.BASE_LT": 1}, "Did you mean SOLVER.BASE_LR"),
        ({"solver.base_lr": 1}, "Did you mean SOLVER.BASE_LR"),
        ({"MODEL.META_ARCHITECTURE": "IMD"}, "Did you mean IDM"),
        ({"MODEL.LOSSES.NAME": ["TripletLos"]}, "Did you mean TripletLoss"),
        ({"MODEL.LOSSES.NAME": ["EmbeddingHead"]}, "subclass of reidbridge.LossHead"),
        ({"TRAINER": "KRCTraner"}, "Did you mean KRCTrainer"),
        ({"CLUSTER.NAME": "JacardDBSCAN"}, "Did you mean JaccardDBSCAN"),
        ({"DATASETS.NAMES": "Market1510"}, "Did you mean Market1501"),
        ({"DATASETS.NAMES": "[a,b]c]"}, "quote each entry"),
        ({"MODEL.LOSSES.XBM.STALE": "dorp"}, "Did you mean drop"),
        ({"MODEL.META_ARCHITECTURE": "Baseline"}, "Set MODEL.META_ARCHITECTURE IDM"),
        ({"MODEL.BACKBONE.NAME": "build_resnet_backbone", "MODEL.BACKBONE.DEPTH": "18"}, "18x"),
        ({"SOLVER.MAX_EPOCH": "many"}, "takes a whole number"),
        ({"SOLVER.MAX_EPOCH": 0}, "above 0"),
        ({"SEED": -1}, "0 or more"),
        ({"CLUSTER.EPS": 6}, "between 0 and 1"),
        ({"INPUT.SIZE_TRAIN": [256]}, "[height, width]"),
        ({"TEST.PRECISE_BN.ENABLED": True}, "does not support"),
        ({"MODEL.DEVICE": "gpu"}, "cpu, cuda"),
        ({"DATASETS.TARGETS": []}, "source_only.yml"),
        ({"VERSION": 99}, "Upgrade reidbridge"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(tmp_path, settings, remedy):
    assert remedy in refusal(IDM, tmp_path, settings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SOLVER:\n  BASE_LT: 1", "mine.yml: There is no config key SOLVER.BASE_LT"),
        ("SOLVER: [", "not valid YAML"),
        ("SEED: !!python/object/apply:print [1]", "not valid YAML"),
        ("- a list", "KEY: VALUE"),
        ("_BASE_: mine.yml", "its own _BASE_"),
        ("_BASE_: configs/IDM/duke2markt.yml", "Did you mean configs/IDM/duke2market.yml"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, cause):
    (tmp_path / "mine.yml").write_text(text)
    with pytest.raises(UserError, match=cause):
        load_config(tmp_path / "mine.yml")


def test_values_as_users_type_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "_BASE_: configs/IDM/quickstart.yml\r\nSOLVER: {BASE_LR: 1, GAMMA: 5e-1}\r\n"
    text += 'DATASETS:\r\n  TESTS: ("A",)'
    (tmp_path / "mine.yml").write_text(text, "utf-8-sig")
    typed = ["DATASETS.NAMES", "my crops", "OUTPUT_DIR", "2024", "TEST.FLIP.ENABLED", "true"]
    cfg = load_config("mine.yml", [*typed, "DATASETS.TARGETS", "[crops/a,007, b c.csv]"])
    assert cfg.DATASETS.TARGETS == ("crops/a", "007", "b c.csv")
    assert (cfg.SOLVER.BASE_LR, type(cfg.SOLVER.BASE_LR), cfg.SOLVER.GAMMA) == (1, float, 0.5)
    assert (cfg.DATASETS.NAMES, cfg.DATASETS.TESTS) == (("my crops",), ("A",))
    assert (cfg.OUTPUT_DIR, cfg.TEST.FLIP.ENABLED) == ("2024", True)
    assert parse_config(cfg.dump()) == cfg


def test_a_list_reads_the_same_on_the_command_line_as_in_a_file(tmp_path):
    rules = "[[small/market, CLUSTER.EPS, 0.6], [1, SOLVER.STEPS, [2, 4]]]"
    (tmp_path / "mine.yml").write_text(f"KRC:\n  PER_SITE: {rules}")
    expected = [["small/market", "CLUSTER.EPS", 0.6], [1, "SOLVER.STEPS", [2, 4]]]
    assert expected == load_config(tmp_path / "mine.yml").KRC.PER_SITE
    assert expected == load_config(IDM, ["KRC.PER_SITE", rules]).KRC.PER_SITE
    for faulty in (rules[:-1], "small/market"):
        with pytest.raises(UserError, match="takes a list"):
            load_config(IDM, ["KRC.PER_SITE", faulty])


def test_flags_may_follow_overrides(tmp_path):
    words = arguments(IDM, tmp_path)
    assert "Epoch 1/1" in succeeds(*words, "--num-gpus", 1, "SOLVER.MAX_EPOCH", 1, "--resume")


def test_the_manual_lists_exactly_the_added_keys():
    added = dict(leaves(get_cfg())).keys() - dict(leaves(fastreid.config.get_cfg())).keys()
    manual = (ROOT / "docs/config.md").read_text().partition("## fast-reid's keys")[0]
    assert set(re.findall(r"^\| `([A-Z_.0-9]+)` \|", manual, re.MULTILINE)) == added | {"CUSTOM"}
