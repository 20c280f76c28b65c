import re

import fastreid.config
import pytest

from reidbridge import UserError, load_config
from reidbridge.config import get_cfg, parse_config, with_choices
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
        ({"MODEL.META_ARCHITECTURE": "MGN"}, "Use one of IDM, PairedBaseline"),
        ({"MODEL.HEADS.NAME": "ClasHead"}, "Use one of CentredHead, HybridHead"),
        ({"MODEL.HEADS.POOL_LAYER": "GlobalAvgPol"}, "Did you mean GlobalAvgPool"),
        ({"MODEL.HEADS.CLS_LAYER": "CircleSoftmx"}, "Did you mean CircleSoftmax"),
        ({"MODEL.IDM.MIXER": "lerned"}, "Did you mean learned"),
        ({"KRC.TEMPERATURE": 0}, "above 0"),
        ({"MODEL.BACKBONE.FEAT_DIM": 128}, "MODEL.HEADS.EMBEDDING_DIM"),
        ({"MODEL.FREEZE_LAYERS": "backbon.laier1", "SOLVER.FREEZE_ITERS": 1}, "backbone.layer1?"),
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
        ("SOLVER:\n  BASE_LT: 1", "mine.yml, line 2: There is no config key SOLVER.BASE_LT"),
        ("SOLVER: [", "not valid YAML"),
        ("SEED: !!python/object/apply:print [1]", "not valid YAML"),
        ("- a list", "KEY: VALUE"),
        ("", "is empty"),
        ("SEED: 1\nSEED: 2", "SEED is set twice, on lines 1 and 2"),
        ("TEST: {AQE: {QE_K: 1}}\n\nTEST.AQE.QE_K: 2", "QE_K is set twice, on lines 1 and 3"),
        ("SEED: 1\n---\nSEED: 2", "SEED is set twice"),
        (f"_BASE_: {IDM}\n_BASE_: configs/parts/ibn.yml", "_BASE_ is set twice"),
        ("SOLVER:\n\tMAX_EPOCH: 1", "Line 2 .* spaces, not tabs"),
        ("SOLVER:\n  MAX_EPOCH:1", "space after the colon"),
        ("SOLVER:\n  MAX_EPOCH: 1:30", "whole number"),
        ("SOLVER:\n  MAX_EPOCH: 1.000", "whole number"),
        ("SOLVER:\n  BASE_LR: 0,1", "takes a number"),
        ("OUTPUT_DIR:", "OUTPUT_DIR has no value"),
        ("MODEL: {WEIGHTS: null}", "WEIGHTS has no value"),
        ("DATASETS:\n  TESTS:\n    # - a", "TESTS has no value"),
        ("DATASETS:\n  TESTS:\n    - a\n    -", "entry with no value"),
        ('OUTPUT_DIR: "C:\\new"', "single quotes"),
        ("OUTPUT_DIR: “logs”", "typographic"),
        ("# cam\udce9ra\nSEED: 3", "as UTF-8"),
        ("_BASE_: mine.yml", "its own _BASE_"),
        ("_BASE_: configs/IDM/duke2markt.yml", "Did you mean configs/IDM/duke2market.yml"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, cause):
    (tmp_path / "mine.yml").write_text(text, "utf-8", "surrogateescape")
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


@pytest.mark.parametrize(
    "word",
    ["010", "1_000", "1e3", "1.10", "0x1F", "no", "on", "True", "2024-05-01", "12:30", "None"],
)
def test_text_stays_text_wherever_it_is_typed(tmp_path, word):
    typed = {
        "OUTPUT_DIR": word,
        "DATASETS.NAMES": word,
        "DATASETS.TESTS": f"[{word}]",
        "DATASETS.TARGETS": f"({word}, 'b')",
        "KRC.PER_SITE": f"[[2, KRC.SITE_TEST, {word}], ['{word}', SOLVER.MAX_EPOCH, 010]]",
    }
    (tmp_path / "mine.yml").write_text("\n".join(f"{key}: {text}" for key, text in typed.items()))
    cfg = load_config(tmp_path / "mine.yml")
    assert word == cfg.OUTPUT_DIR
    assert (word,) == cfg.DATASETS.NAMES == cfg.DATASETS.TESTS == cfg.DATASETS.TARGETS[:1]
    assert [[2, "KRC.SITE_TEST", word], [word, "SOLVER.MAX_EPOCH", 10]] == cfg.KRC.PER_SITE
    assert cfg == with_choices(get_cfg(), [part for pair in typed.items() for part in pair])
    assert cfg == parse_config(cfg.dump())


@pytest.mark.parametrize(
    "text",
    [
        "SOLVER: {STEPS: [10]}\nSEED: 10\nSOLVER: {NESTEROV: yes}",
        "SOLVER: {STEPS: [010], NESTEROV: true}\nSEED: 010\nSEED: 010",
        "---\nSOLVER.STEPS: (10,)\n---\nSOLVER.NESTEROV: On\nSEED: '10'\n---\n",
        "MODEL:\n  # DEVICE: cpu\nCUSTOM:\nSEED: 1_0\nSOLVER: {STEPS: [10], NESTEROV: True}",
        "SEED: &ten 10\nSOLVER:\n  STEPS: [*ten]\n  <<: {STEPS: [5], NESTEROV: True}",
    ],
    ids=["second-section", "leading-zero", "documents", "empty-sections", "anchors"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_spellings_of_one_config(tmp_path, text, encoding):
    (tmp_path / "mine.yml").write_text(f"# caméra\n{text}", encoding)
    expected = get_cfg()
    expected.SEED, expected.SOLVER.STEPS, expected.SOLVER.NESTEROV = 10, [10], True
    assert load_config(tmp_path / "mine.yml") == expected


def test_custom_keys_are_typed_by_their_look(tmp_path):
    text = "CUSTOM: {A: 1e-3, B: [2, no, x, 010], C: {D: null}, E: 2024-05-01, F: [{1: 0.5}]}"
    (tmp_path / "mine.yml").write_text(f"{text}\nCUSTOM: {{H: '1.10', I: '0.5'}}")
    assert load_config(tmp_path / "mine.yml", ["CUSTOM.G", "(1, 'a')"]).CUSTOM == {
        "A": 0.001,
        "B": [2, False, "x", "010"],
        "C": {"D": None},
        "E": "2024-05-01",
        "F": [{1: 0.5}],
        "G": (1, "a"),
        "H": "1.10",
        "I": 0.5,
    }


def test_the_last_of_a_repeated_override_holds():
    assert load_config(IDM, ["SEED", 1, "SEED", 2]).SEED == 2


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
    manual = (ROOT / "docs/reference.md").read_text().partition("## fast-reid's keys")[0]
    assert set(re.findall(r"^\| `([A-Z_.0-9]+)` \|", manual, re.MULTILINE)) == added | {"CUSTOM"}
