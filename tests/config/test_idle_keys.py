import logging

import pytest

from reidbridge import (
    REID_HEADS_REGISTRY,
    TRAINER_REGISTRY,
    LossHead,
    SiteTrainer,
    UserError,
    load_config,
)
from reidbridge.config import CfgNode, get_cfg, loading, parse_config, refuse_idle_keys
from reidbridge.config.choices import leaves
from reidbridge.config.conditions import CONDITIONS, READ_BY, unmet
from reidbridge.config.methods import methods
from reidbridge.config.rules import among
from reidbridge.modeling.backbones.build import build_backbone
from reidbridge.registry import entries
from support import IDM, KRC, ROOT, STREAM, TINY, refusal, train

BASE = "configs/Base.yml"


def check(config, words="", trainer=None, **options):
    cfg = load_config(config, words.split())
    refuse_idle_keys(cfg, trainer or TRAINER_REGISTRY.get(cfg.TRAINER), **options)


@pytest.fixture
def logged(monkeypatch):
    lines = []
    logger = logging.getLogger("reidbridge.config.idle")
    monkeypatch.setattr(logger, "warning", lambda text, *parts: lines.append(text % parts))
    return lines


@pytest.mark.parametrize(
    ("config", "words", "remedy"),
    [
        (IDM, "KRC.FROM_RUN earlier", "TRAINER KRCTrainer"),
        (BASE, "MODEL.LOSSES.XBM.RATIO 0.5", "XBMLoss in MODEL.LOSSES.NAME"),
        (KRC, "MODEL.IDM.STAGE 2", "MODEL.META_ARCHITECTURE IDM"),
        (IDM, "MODEL.IDM.BETA_ALPHA 2", "MODEL.IDM.MIXER beta"),
        (IDM, "SOLVER.MOMENTUM 0.5 MODEL.BACKBONE.NAME tiny_resnet", "SOLVER.OPT SGD"),
        (IDM, "SOLVER.STEPS [3] SOLVER.SCHED CosineAnnealingLR", "MultiStepLR"),
        (IDM, "MODEL.FREEZE_LAYERS [backbone]", "SOLVER.FREEZE_ITERS"),
        (IDM, "MODEL.BACKBONE.PRETRAIN_PATH w.pth MODEL.BACKBONE.PRETRAIN False", "PRETRAIN True"),
        (IDM, "MODEL.BACKBONE.DROP_RATIO 0.2", "build_vit_backbone"),
        (IDM, "MODEL.BACKBONE.WITH_NL True", "DEPTH 50x or 101x"),
        (IDM, "INPUT.AUTOAUG.ENABLED True", "INPUT.AUTOAUG.PROB"),
        (IDM, "MODEL.LOSSES.FL.SCALE 2", "does not support"),
        (STREAM, "KRC.MEMORY_LR_FACTOR 0.5", "KRC.REFRESH True"),
        (IDM, "MODEL.TEACHER.MOMENTUM 0.9", "needs_teacher"),
        (KRC, "MODEL.TEACHER.MOMENTUM 0.9", "KRC.REFRESH False"),
        (KRC, "MODEL.TEACHER.MOMENTUM 0.9 KRC.DISTILLATION none", "needs_teacher"),
        (IDM, "KRC.TEMPERATURE 3", "TRAINER KRCTrainer"),
        (IDM, "KRC.MEMORY_LR_FACTOR 0.5 MODEL.LOSSES.NAME [LwFLoss]", "TRAINER KRCTrainer"),
        (KRC, "KRC.TEMPERATURE 3 KRC.DISTILLATION none", "a memory model"),
        (IDM, "MODEL.HEADS.SCALE 9 MODEL.LOSSES.NAME [XBMLoss]", "PredictionLoss or CrossEntropy"),
        (IDM, "MODEL.LOSSES.TRI.SCALE 9 MODEL.LOSSES.NAME [XBMLoss]", "RehearsalLoss or Triplet"),
        (KRC, "MODEL.META_ARCHITECTURE IDM KRC.REFERENCE none", "two halves"),
        (KRC, "MODEL.WEIGHTS w.pth KRC.FROM_RUN earlier", "without KRC.FROM_RUN"),
        (KRC, "KRC.PER_SITE [[4,SOLVER.MAX_EPOCH,1]]", "from 1 to 3"),
        (KRC, "KRC.PER_SITE [[market,SOLVER.MAX_EPOCH,1]]", "'small/market'"),
        (KRC, "KRC.PER_SITE [[2,SOLVER.MOMENTUM,0.5]]", "SOLVER.OPT SGD"),
    ],
)
def test_a_choice_without_effect_is_refused_with_its_switch(config, words, remedy):
    with pytest.raises(UserError, match=rf"{words.split()[0]} .*{remedy}"):
        check(config, words)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (IDM, "SOLVER.MOMENTUM 0.9"),
        (IDM, "SOLVER.MOMENTUM 0.5 SOLVER.OPT SGD"),
        (IDM, "SOLVER.SCHED CosineAnnealingLR SOLVER.STEPS []"),
        (KRC, "KRC.DISTILLATION none KRC.REFRESH False"),
        (KRC, "MODEL.TEACHER.MOMENTUM 0.9 KRC.REFRESH False"),
        (KRC, "KRC.TEMPERATURE 3 KRC.DISTILLATION JensenShannonLoss"),
        (IDM, "KRC.TEMPERATURE 3 MODEL.TEACHER.MOMENTUM 0.9 MODEL.LOSSES.NAME [MeanLogitsLoss]"),
        (KRC, "KRC.MEMORY_LR_FACTOR 0.5 KRC.DISTILLATION none MODEL.LOSSES.NAME [LwFLoss]"),
        (KRC, "MODEL.META_ARCHITECTURE IDM MODEL.IDM.STAGE 2"),
        (KRC, "SOLVER.MOMENTUM 0.5 KRC.PER_SITE [[2,SOLVER.OPT,SGD]]"),
        (IDM, "MODEL.BACKBONE.NAME tiny_resnet MODEL.BACKBONE.WITH_IBN True"),
        (IDM, "MODEL.LOSSES.NAME [LengthLoss] MODEL.QUEUE_SIZE 10"),
    ],
)
def test_sound_choices_pass(config, words):
    check(config, words)


def test_a_distillation_head_of_ones_own_may_read_any_key(monkeypatch, logged):
    class Own(LossHead):
        needs_teacher = "current"

    monkeypatch.setitem(entries(REID_HEADS_REGISTRY), "Own", Own)
    check(KRC, "KRC.DISTILLATION Own KRC.MEMORY_LR_FACTOR 0.5 KRC.TEMPERATURE 3")
    assert len(logged) == 1
    assert logged[0].startswith("Unless a part of your own reads it, KRC.TEMPERATURE")


@pytest.mark.parametrize("pair", ["KRC.DISTILLATION, [lwf]", "MODEL.LOSSES.NAME, null"])
def test_a_site_rule_of_the_wrong_type_is_refused_by_the_stream(tmp_path, pair):
    assert "same at every site" in refusal(KRC, tmp_path, {"KRC.PER_SITE": f"[[2, {pair}]]"})


def test_a_later_layer_may_switch_off_what_a_file_tunes(tmp_path):
    tuning, off = "MODEL.LOSSES.XBM.RATIO: 0.5\n", "MODEL.LOSSES.NAME: [TripletLoss]\n"
    (tmp_path / "base.yml").write_text(f"_BASE_: {IDM}\n{tuning}")
    (tmp_path / "later.yml").write_text(f"_BASE_: base.yml\n{off}")
    (tmp_path / "both.yml").write_text(f"_BASE_: {IDM}\n{tuning}{off}")
    check(tmp_path / "later.yml")
    check(tmp_path / "base.yml", "MODEL.LOSSES.NAME [TripletLoss]")
    with pytest.raises(UserError, match=r"XBM\.RATIO"):
        check(tmp_path / "both.yml")


def test_only_a_stream_continues_a_run(tmp_path):
    class Own(SiteTrainer):
        pass

    (tmp_path / "config.yaml").write_text(load_config(IDM, ["KRC.FROM_RUN", "earlier"]).dump())
    for config, words in ((tmp_path / "config.yaml", ""), (KRC, "KRC.FROM_RUN earlier")):
        with pytest.raises(UserError, match=r"KRC\.FROM_RUN"):
            check(config, words, Own)
    check(KRC, "KRC.FROM_RUN earlier KRC.PER_SITE [[4,SOLVER.MAX_EPOCH,1]]", earlier_sites=["a"])


def test_a_run_resumes_with_the_idle_keys_that_it_was_started_with():
    words = "KRC.FROM_RUN earlier SOLVER.MOMENTUM 0.5"
    stored = parse_config(load_config(IDM, words.split()).dump())
    check(IDM, words, resumed=stored)
    with pytest.raises(UserError, match=r"SOLVER\.NESTEROV"):
        check(IDM, f"{words} SOLVER.NESTEROV True", resumed=stored)


def test_what_other_data_would_use_is_named_in_the_log(logged):
    check("configs/KRC/Base-KRC.yml", "CLUSTER.EPS 0.5 SOLVER.ITERS_PER_EPOCH 9")
    assert "CLUSTER.EPS has no effect: it needs an unlabelled site" in logged[0]
    assert "At site 1, KRC.PER_SITE overrides SOLVER.ITERS_PER_EPOCH" in logged[1]


def test_the_shipped_recipes_would_pass_as_a_users_own(monkeypatch):
    monkeypatch.setattr(loading, "_is_users_own", lambda *_: True)
    for name in ("IDM/cpu_small_source_only", "KRC/joint", "Stream/cpu_small_no_memory"):
        check(ROOT / f"configs/{name}.yml")


def test_the_table_names_real_keys_only():
    keys = dict(leaves(get_cfg()))
    conditions, read_by, named = [*CONDITIONS], dict(READ_BY), []
    for method in methods():
        conditions += method.conditions
        read_by |= method.read_by
        named += [*method.choices, *method.ranges, *method.parts, *method.private]
        named += [*method.site_rules, *method.never_ignored]
    named += [name for condition in conditions for name in (*condition.keys, *condition.but)]
    for name in (*named, *(name for names in read_by.values() for name in names)):
        assert any(among(key, [name]) for key in keys), name
    assert read_by.keys() <= entries(REID_HEADS_REGISTRY).keys()


@pytest.mark.parametrize("config", [IDM, STREAM])
def test_every_key_is_read_or_known_to_be_idle(config, tmp_path, monkeypatch):
    def labelled_defaults(node=None, prefix=""):
        node = get_cfg() if node is None else node
        vars(node)["prefix"] = prefix
        for name, child in node.items():
            if isinstance(child, CfgNode):
                labelled_defaults(child, f"{prefix}{name}.")
        return node

    def spy(node, name):
        read.add(vars(node).get("prefix", "?") + name)
        return dict.__getitem__(node, name)

    read = set()
    monkeypatch.setattr(loading, "get_cfg", labelled_defaults)
    monkeypatch.setattr(CfgNode, "__getitem__", spy, raising=False)
    train(config, tmp_path)
    build_backbone(load_config(config, ["MODEL.BACKBONE.PRETRAIN", False]))
    values = dict(leaves(load_config(config, [part for pair in TINY.items() for part in pair])))
    values["TRAINER"] = TRAINER_REGISTRY.get(values["TRAINER"])
    assert {key for key in values if key not in read and not unmet(key, values)} == set()
