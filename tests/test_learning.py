"""Each quick start learns: it beats the untrained model, and the recipe's baseline.

The recipes and sites are the shipped ones, on a network that trains in seconds. Another processor's
rounding acts like another seed, so each margin lies well below the gains seen over several seeds.
"""

from collections import OrderedDict
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from fastreid.layers import get_norm
from PIL import Image
from sklearn.metrics import average_precision_score
from torch import nn

import reidbridge
from reidbridge.data.crops import SPLITS
from reidbridge.data.readers.catalog import Entry
from support import ROOT, invoke, results, succeeds

pytestmark = pytest.mark.slow

PLAZA, SUBWAY, BAZAAR = SITES = ["GeneratedPlaza", "GeneratedSubway", "GeneratedBazaar"]
SMALL = {
    "MODEL.DEVICE": "cpu",
    "MODEL.BACKBONE.NAME": "five_convolutions",
    "INPUT.SIZE_TRAIN": [24, 12],
    "INPUT.SIZE_TEST": [24, 12],
    "INPUT.PADDING.SIZE": 1,
    "SOLVER.BASE_LR": 0.002,
    "SOLVER.CHECKPOINT_PERIOD": 0,
    "TEST.EVAL_PERIOD": 0,
    "TEST.SAMPLES": 0,
}
# The starting weights, with batch norms that have seen the data.
UNTRAINED = {"SOLVER.BASE_LR": 1e-12, "SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 25}
ONE_HALF = {"SOLVER.IMS_PER_BATCH": 32}
# At the first site's rate, so few steps forget too little to tell a method from its baseline.
LATER_SITES = {"SOLVER.BASE_LR": 0.01}


@reidbridge.BACKBONE_REGISTRY.register()
def five_convolutions(cfg):
    """Wider than the tiny ResNet, with which IDM's gain depends on the seed."""
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 16, 3, padding=1, bias=False),
        bn1=get_norm("BN", 16),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, ceil_mode=True),
    )
    shapes = [(16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 128, 1)]
    for number, (before, after, stride) in enumerate(shapes, start=1):
        convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        layers[f"layer{number}"] = nn.Sequential(convolution, get_norm("BN", after), nn.ReLU())
    return nn.Sequential(layers)


@pytest.fixture
def quick_start(tmp_path_factory):
    def train(recipe, settings=None, part=None):
        folder, bases = tmp_path_factory.mktemp(recipe), [f"{recipe}/quickstart"]
        bases += [f"parts/{part}"] if part else []
        config = folder / "recipe.yml"
        config.write_text(f"_BASE_: {[f'{ROOT}/configs/{base}.yml' for base in bases]}")
        pairs = (SMALL | {"OUTPUT_DIR": folder} | (settings or {})).items()
        succeeds("train", "--config-file", config, *(word for pair in pairs for word in pair))
        return folder

    return train


def mean_ap(run, *sites):
    return fmean(results(run)["datasets"][site]["mAP"] for site in sites)


def test_idm_beats_training_on_the_source_alone(quick_start):
    adapted = mean_ap(quick_start("IDM"), SUBWAY)
    assert adapted > mean_ap(quick_start("IDM", UNTRAINED), SUBWAY) + 20
    assert adapted > mean_ap(quick_start("IDM", ONE_HALF, "source_only"), SUBWAY) + 8


def test_without_a_source_a_model_learns_from_scratch(quick_start):
    learnt, untrained = (mean_ap(quick_start("USL", keys), SUBWAY) for keys in ({}, UNTRAINED))
    assert learnt > untrained + 30


def test_krc_beats_fine_tuning(quick_start):
    first_site = {"DATASETS.NAMES": [PLAZA], "DATASETS.TESTS": []}
    untrained = quick_start("KRC", first_site | UNTRAINED | {"DATASETS.TESTS": SITES})
    onward = {"KRC.FROM_RUN": quick_start("KRC", first_site), "DATASETS.NAMES": [SUBWAY, BAZAAR]}
    krc = quick_start("KRC", onward | LATER_SITES)
    fine_tuned = quick_start("KRC", onward | LATER_SITES | ONE_HALF, "finetune")
    for site in SITES:
        assert mean_ap(krc, site) > mean_ap(untrained, site) + 20
    assert mean_ap(krc, *SITES) > mean_ap(fine_tuned, *SITES) + 2


def test_a_stream_beats_one_without_memory(quick_start):
    """By some 4 points, give or take 2 from seed to seed, so it takes three seeds to show."""
    first_site = {"DATASETS.TARGETS": [], "DATASETS.TESTS": [], "SOLVER.ITERS_PER_EPOCH": 30}
    no_memory = {"KRC.REFERENCE": "source", "KRC.DISTILLATION": "none", "DATASETS.TESTS": []}
    gains = []
    for seed in (7, 8, 9):
        first = quick_start("Stream", first_site | {"SEED": seed})
        onward = {"KRC.FROM_RUN": first, "DATASETS.NAMES": [], "SEED": seed} | LATER_SITES
        stream, baseline = (quick_start("Stream", onward | keys) for keys in ({}, no_memory))
        gains.append(mean_ap(stream, *SITES) - mean_ap(baseline, *SITES))
    assert fmean(gains) > 0.5, gains

    keys = first_site | UNTRAINED | {"DATASETS.TESTS": SITES, "SEED": seed}
    untrained = quick_start("Stream", keys)
    for site in SITES:
        assert mean_ap(stream, site) > mean_ap(untrained, site) + 20


def test_a_gallery_survives_an_update_and_a_person_is_found_by_other_pictures(
    quick_start, tmp_path
):
    merged = {"KRC.MERGE": 0.5, "DATASETS.TESTS": []}
    old = quick_start("KRC", merged | {"DATASETS.NAMES": [PLAZA]})
    new = quick_start(
        "KRC", merged | {"KRC.FROM_RUN": old, "DATASETS.NAMES": [SUBWAY]} | LATER_SITES
    )
    train, query, gallery = (Entry(PLAZA).read(split) for split in SPLITS)
    stored, migrated = tmp_path / "old.npz", tmp_path / "new.npz"
    succeeds("embed", old, *(crop.path for crop in gallery), "-o", stored)
    images = ["--images", Path(Entry(SUBWAY).read("train")[0].path).parent, new / "exemplars"]
    succeeds("migrate", old, new, stored, *images, "-o", migrated)

    embed = reidbridge.Embedder(new)
    queries = embed([crop.path for crop in query])

    def score(rows):
        matches = ([crop.identity == asked.identity for crop in gallery] for asked in query)
        return 100 * fmean(map(average_precision_score, matches, queries @ rows.T))

    unmapped, mapped = (score(np.load(file)["embeddings"]) for file in (stored, migrated))
    assert mapped > max(unmapped, 0.8 * score(embed([crop.path for crop in gallery])))

    kept = {file.read_bytes(): file for file in new.glob("exemplars/*/*")}
    found, strangers = [], []
    for person in map(str, range(1, 11)):
        pictures = {Path(c.path).read_bytes(): c.path for c in train if c.identity == person}
        others = [tmp_path / f"{person}-{at}.png" for at in range(3)]  # and so no copies
        for file, content in zip(others, sorted(pictures.keys() - kept), strict=False):
            Image.open(pictures[content]).save(file)
        _, shown = invoke("forget", new, "--like", *others, "--guesses", 1)
        listed = {content for content, file in kept.items() if file.name in shown}
        found.append(kept.keys() & pictures.keys() <= listed)
        strangers.append(len(listed - pictures.keys()))
    assert sum(found) >= 8
    assert fmean(strangers) < 0.03 * len(kept)
