"""Giving cameras costs nothing, whatever their shape, and pays where people cross them."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from reidbridge import load_config, pseudo_labels
from reidbridge.clustering import crossing, neighbours
from sightings import embed, score, visits
from support import ROOT, clustered_by


def own_data(features, cameras):
    return clustered_by(load_config("configs/IDM/own_data.yml"), features, cameras)


def survey(features, cameras):
    return crossing.survey(F.normalize(torch.tensor(features).float()), torch.tensor(cameras))


@pytest.mark.parametrize("seed", range(60))
def test_cameras_of_any_shape_are_never_worse_than_none(seed):
    rng = np.random.default_rng(seed)
    identities, cameras = visits(
        rng,
        people=50,
        shots=rng.choice([8, 12, 20]),
        cameras=rng.choice([1, 2, 3, 6, 15, 60, 300]),
        skew=rng.choice([0, 0, 1, 3, 7]),
        crossing=rng.choice([0, 0.1, 0.5, 0.9, 1, 1]),
        sites=rng.choice([1, 1, 2]),
    )
    if rng.random() < 0.1:
        cameras = np.arange(len(cameras)) // rng.choice([1, 3, 10])
    offset, view = rng.choice([0, 0.3, 0.7, 2]), rng.choice([0, 0, 0.3])
    features = embed(rng, identities, cameras, offset, rng.uniform(0.3, 1.4), view)
    eps, options = rng.choice([0.5, 0.6]), {"centre": seed % 2 == 0, "camera_aware": seed % 4 > 0}
    without = score(identities, pseudo_labels(features, eps=eps))
    assert score(identities, pseudo_labels(features, cameras, eps=eps, **options)) > without - 0.03


@pytest.mark.parametrize("cluster", [own_data, pseudo_labels])
@pytest.mark.parametrize(
    "cameras_of",
    [
        pytest.param(lambda row, person: row == 7, id="one crop"),
        pytest.param(lambda row, person: row % 100 == 0, id="a few crops"),
        pytest.param(lambda row, person: row % 10 == 0, id="a tenth"),
        pytest.param(lambda row, person: person % 2, id="nobody in common"),
        pytest.param(lambda row, person: person, id="a camera for each person"),
        pytest.param(lambda row, person: row // 3, id="tracklets"),
        pytest.param(lambda row, person: row, id="a camera for each crop"),
    ],
)
def test_well_separated_people_are_found(cluster, cameras_of):
    identities, rows = np.repeat(np.arange(30), 18), np.arange(540)
    features = embed(np.random.default_rng(0), identities, rows)
    assert score(identities, cluster(features, cameras_of(rows, identities))) > 0.95


@pytest.mark.parametrize("offset", [0, 1])
def test_where_nobody_crosses_the_labels_are_those_without_cameras(offset):
    rng = np.random.default_rng(0)
    identities, cameras = visits(rng, crossing=0)
    features = embed(rng, identities, cameras, offset, noise=1.7)
    without = own_data(features, None)
    assert 0.5 < score(identities, without) < 1  # so that other labels could be better or worse
    assert own_data(features, cameras).tolist() == without.tolist()


@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize(
    "shape", [{}, {"cameras": 2}, {"cameras": 20}, {"skew": 1}, {"crossing": 0.6}, {"sites": 2}]
)
def test_cameras_pay_where_people_cross_them(shape, centre):
    rng = np.random.default_rng(0)
    identities, cameras = visits(rng, **shape)
    features = embed(rng, identities, cameras, offset=2)
    assert score(identities, pseudo_labels(features, eps=0.5)) < 0.65
    assert score(identities, pseudo_labels(features, cameras, eps=0.5, centre=centre)) > 0.9


def test_pooled_sites_are_aligned_apart():
    rng = np.random.default_rng(0)
    identities, cameras = visits(rng, people=60, cameras=3, sites=2)
    cameras[identities == 0] = 6
    found = survey(embed(rng, identities, cameras, offset=1), cameras)
    assert found.networks.tolist() == [0, 0, 0, 1, 1, 1, 2]


@pytest.mark.parametrize(
    ("view", "crossing", "needed"),
    [(0.5, 1, True), (0, 1, False), (0.5, 0.6, False), (0.5, 0.95, False)],
)
def test_the_quota_is_for_a_bias_that_centring_leaves_when_all_cross(view, crossing, needed):
    rng = np.random.default_rng(0)
    identities, cameras = visits(rng, crossing=crossing)
    features = embed(rng, identities, cameras, offset=1, view=view)
    found = survey(features, cameras)
    assert found.anywhere
    assert (found.by_nearly_all and found.own_camera_first) == needed
    assert score(identities, own_data(features, cameras)) > 0.9


def test_best_matches_agree_with_the_dense_product(monkeypatch):
    monkeypatch.setitem(neighbours._BLOCK_ROWS, "cpu", 32)
    features = F.normalize(torch.randn(100, 16, generator=torch.Generator().manual_seed(0)))
    cameras, rows = torch.arange(100) % 3, np.arange(5, 100, 7)
    found = neighbours.best_matches(features, cameras, rows)
    cosines, same = features[rows] @ features.T, cameras[rows, None] == cameras
    np.testing.assert_allclose(found.own, (cosines * same).topk(2).values[:, 1], atol=1e-6)
    np.testing.assert_allclose(found.other, (cosines * ~same).amax(1), atol=1e-6)
    np.testing.assert_array_equal(found.rows, (cosines * ~same).argmax(1))
    np.testing.assert_allclose(found.chance, (-cosines).amax(1), atol=1e-6)


def labels_in_each_way(distributed):
    """For features on which the survey finds no crossing, some, and need of the quota."""
    for share in (0, 0.6, 1):
        rng = np.random.default_rng(0)
        identities, cameras = visits(rng, crossing=share)
        features = embed(rng, identities, cameras, offset=1, view=0.5)
        yield pseudo_labels(features, cameras, eps=0.5, distributed=distributed).tolist()


def cluster_as_a_rank(rank, store, expected):
    torch.distributed.init_process_group("gloo", store.as_uri(), rank=rank, world_size=2)
    neighbours._BLOCK_ROWS["cpu"] = 128
    assert list(labels_in_each_way(distributed=True)) == expected
    torch.distributed.destroy_process_group()


@pytest.mark.slow
def test_two_ranks_find_the_labels_of_one(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)  # the ranks import this module by its full name
    expected = list(labels_in_each_way(distributed=False))
    torch.multiprocessing.spawn(cluster_as_a_rank, (tmp_path / "store", expected), nprocs=2)


@pytest.mark.cuda
@pytest.mark.parametrize("view", [0, 0.5])
def test_a_gpu_uses_the_cameras_alike(view):
    rng = np.random.default_rng(0)
    identities, cameras = visits(rng)
    features = torch.tensor(embed(rng, identities, cameras, offset=2, view=view))
    assert score(identities, pseudo_labels(features.cuda(), cameras, eps=0.5)) > 0.9
