"""Every shipped config is checked and built, and one of each kind is trained."""

import functools
from collections import defaultdict

import pytest
import yaml

from reidbridge import TRAINER_REGISTRY, load_config
from reidbridge.config import loading, refuse_idle_keys
from reidbridge.config.choices import leaves
from reidbridge.engine import relabelling
from reidbridge.engine.start import Start
from reidbridge.engine.step import TrainingStep
from scores import assert_map_is_the_models
from support import ROOT, TINY, records, results, train

FILES = sorted((ROOT / "configs").rglob("*.yml"))
SHIPPED = [
    file.relative_to(ROOT).as_posix()
    for file in FILES
    if not file.name.startswith("Base") and file.parent.name != "parts"
]
DATA_KEYS = ("DATASETS.NAMES", "DATASETS.TARGETS", "DATASETS.TESTS")
OWN_DATA = dict(zip(DATA_KEYS, ["small/viper", "small/market", "small/market"], strict=True))
# What makes no difference to one epoch of the tiny backbone on a few images.
IMMATERIAL = {
    *TINY,
    *(f"MODEL.BACKBONE.{key}" for key in ("DEPTH", "LAST_STRIDE", "PRETRAIN_PATH")),
    *("SOLVER.STEPS", "TEST.EVAL_PERIOD", "TEST.IMS_PER_BATCH", "OUTPUT_DIR"),
}


@functools.cache
def as_shipped(config):
    return dict(leaves(load_config(config)))


def data_for(config):
    if any(as_shipped(config)[key] for key in DATA_KEYS):
        return {}
    return OWN_DATA | ({"DATASETS.NAMES": []} if "USL" in config else {})


def rules_of(config):
    """(site, key, value) for each setting of KRC.PER_SITE. Only a stream reads them."""
    values = as_shipped(config)
    return flat(values["KRC.PER_SITE"]) if values["TRAINER"] == "KRCTrainer" else []


def flat(rules):
    return [(rule[0], *rule[at : at + 2]) for rule in rules for at in range(1, len(rule), 2)]


def place_of(site, config):
    names = [*as_shipped(config)["DATASETS.NAMES"], *as_shipped(config)["DATASETS.TARGETS"]]
    (place,) = (at for at, name in enumerate(names) if site in (name, at + 1))
    return place


def one_of_each_kind():
    """Two configs are of a kind if, at the tiny size, only their data sets and folders differ.

    A further one is taken if it is the first to train on, adapt to or score some data set.
    test_learning.py trains the quick starts.
    """
    covered = set()
    for config in SHIPPED:
        values = as_shipped(config)
        kind = {key: values[key] for key in values.keys() - IMMATERIAL}
        kind |= {key: len(values[key]) for key in DATA_KEYS}
        traits = {(key, name) for key in DATA_KEYS for name in values[key]}
        traits.add(repr(sorted(kind.items())))
        if traits - covered and not config.endswith("quickstart.yml"):
            covered |= traits
            yield config


@pytest.mark.parametrize("config", SHIPPED)
def test_every_config_reads_its_data_and_builds_its_model(config, tmp_path):
    """At its own batch and image sizes, and with its rules for single sites as they are."""
    keys = {key: TINY[key] for key in TINY if key.startswith(("MODEL.DEVICE", "MODEL.BACKBONE."))}
    keys |= data_for(config) | {"OUTPUT_DIR": str(tmp_path)}
    cfg = load_config(config, [word for pair in keys.items() for word in pair])
    trainer = TRAINER_REGISTRY.get(cfg.TRAINER)(cfg)
    start = Start.find(cfg, type(trainer), trainer.plan_type, resume=False)
    model = start.model(trainer.build_model)

    assert model.working.losses.keys() >= set(cfg.MODEL.LOSSES.NAME)
    assert start.plan.tests.keys() >= set(cfg.DATASETS.TESTS)
    assert start.plan.cfg.SOLVER.IMS_PER_BATCH % cfg.MODEL.BN.GROUP_SIZE == 0
    whole_run, expected = dict(leaves(start.plan.cfg)), [{} for _ in start.sites]
    for site, key, value in rules_of(config):
        expected[place_of(site, config)][key] = value
    assert expected == [
        {key: value for key, value in leaves(site.cfg) if value != whole_run[key]}
        for site in start.sites
    ]


def test_no_config_sets_a_key_that_has_no_effect(monkeypatch):
    """Shipped files are spared the check that users' own get, so here they count as a user's."""
    monkeypatch.setattr(loading, "_is_users_own", lambda *_: True)
    for config in SHIPPED:
        cfg = load_config(config, [word for pair in data_for(config).items() for word in pair])
        refuse_idle_keys(cfg, TRAINER_REGISTRY.get(cfg.TRAINER))


def test_every_rule_in_any_file_holds_in_some_stream():
    written = [
        yaml.safe_load(file.read_text()).get("KRC", {}).get("PER_SITE", []) for file in FILES
    ]
    settings = [setting for rules in written for setting in flat(rules)]
    holding = [setting for config in SHIPPED for setting in rules_of(config)]
    assert settings
    assert [setting for setting in settings if setting not in holding] == []


@pytest.fixture
def in_force(monkeypatch):
    """For each site in turn, the values that its steps and its clustering went by."""
    sites = defaultdict(dict)  # by the site's own SOLVER node
    take_step, label_site = TrainingStep.__call__, relabelling.label_site

    def step(self, *args):
        site, groups = sites[id(self.options)], self.optimizer.param_groups
        site["SOLVER.ITERS_PER_EPOCH"] = site.get("SOLVER.ITERS_PER_EPOCH", 0) + 1
        site["SOLVER.STEPS"] = self.options.STEPS
        site["KRC.MEMORY_LR_FACTOR"] = min(group["rate_factor"] for group in groups)
        return take_step(self, *args)

    def label(cfg, *args):
        sites[id(cfg.SOLVER)]["CLUSTER.EPS"] = cfg.CLUSTER.EPS
        return label_site(cfg, *args)

    monkeypatch.setattr(TrainingStep, "__call__", step)
    monkeypatch.setattr(relabelling, "label_site", label)
    return sites.values()


@pytest.mark.parametrize("config", [*one_of_each_kind()])
def test_each_kind_of_config_trains_by_its_rules_and_scores(config, in_force, tmp_path):
    settings = {"SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 1} | data_for(config)
    shipped = as_shipped(config)
    memory_learns = shipped["KRC.REFRESH"] and shipped["KRC.DISTILLATION"] != "none"
    rules = [
        [site, key, 2 if key == "SOLVER.ITERS_PER_EPOCH" else value]
        for site, key, value in rules_of(config)
        if memory_learns or key != "KRC.MEMORY_LR_FACTOR"  # which the ablations only inherit
    ]
    run = train(config, tmp_path, settings | ({"KRC.PER_SITE": rules} if rules else {}))

    losses = [step["total_loss"] for step in records(run, "total_loss")]
    assert len(losses) == len(in_force)
    for step in records(run, "total_loss"):
        terms = [value for name, value in step.items() if name.startswith("loss_")]
        assert step["total_loss"] == pytest.approx(sum(terms), rel=1e-5) != 0
    assert results(run)["datasets"].keys() >= set(shipped["DATASETS.TESTS"])
    assert_map_is_the_models(run, next(iter(results(run)["datasets"])))
    for site, key, value in rules:
        holding = [at for at, values in enumerate(in_force) if values.get(key) == value]
        assert holding == [place_of(site, config)], key


def test_no_two_configs_share_a_folder():
    assert len({as_shipped(config)["OUTPUT_DIR"] for config in SHIPPED}) == len(SHIPPED)
