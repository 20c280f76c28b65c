import functools
import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from references import assert_matches, authors, same_partition
from reidbridge import UserError, load_config, pseudo_labels
from reidbridge.clustering import crowds, graph, jaccard, neighbours
from support import clustered_by


@pytest.fixture(params=[1024, 64], ids=["one block", "many blocks"])
def given(request, monkeypatch):
    monkeypatch.setitem(neighbours._BLOCK_ROWS, "cpu", request.param)
    monkeypatch.setattr(jaccard, "_ROWS_PER_CHUNK", request.param)
    return authors("jaccard")


def dense(encoding):
    distances = np.ones(encoding.shape)
    for rows, columns, values in jaccard.close_pairs(encoding, encoding):
        distances[rows, columns] = values
    return distances


def people(count, shots, width=64, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    identities = np.repeat(np.arange(count), shots)
    features = rng.normal(size=(count, width))[identities]
    return features + noise * rng.normal(size=features.shape), identities


def test_the_distance_and_clusters_match_the_authors(given):
    features = given["features"]
    encoding = jaccard.encode(features, neighbours.exact_neighbours(features, [31]), 30, 6)
    assert_matches(dense(encoding), given["distance"])
    assert same_partition(pseudo_labels(features), given["labels"])


def test_the_camera_aware_distance_and_clusters_match_the_authors(given):
    features, cameras = given["features"], given["cameras"]
    lists = neighbours.exact_neighbours(features, jaccard.CAMERA_LIST_SIZES, cameras)
    assert_matches(dense(jaccard.encode_by_camera(features, lists)), given["camera_aware_distance"])
    published = functools.partial(pseudo_labels, assume_crossing=True)
    assert same_partition(published(features, cameras), given["camera_aware_labels"])
    named = [f"door {camera}" for camera in cameras.tolist()]
    assert same_partition(published(features.numpy() * 3, named), given["camera_aware_labels"])


def test_the_config_can_select_the_published_centring_and_distance():
    given = authors("jaccard")
    features, cameras = given["features"].clone(), np.asarray(given["cameras"])
    settings = ["CLUSTER.ASSUME_CROSSING", "True", "CLUSTER.EPS", "0.6"]
    labels = clustered_by(load_config("configs/IDM/own_data.yml", settings), features, cameras)
    for camera in np.unique(cameras):
        features[cameras == camera] -= features[cameras == camera].mean(0)
    assert same_partition(labels, pseudo_labels(features, cameras, assume_crossing=True))


@pytest.mark.parametrize("within", [0.1, 0.4, 0.6, 0.9, 0.99])
def test_no_close_pair_is_ruled_out(within):
    rng = np.random.default_rng(0)
    weights = rng.dirichlet([0.3] * 8, 300) * (rng.random((300, 8)) < 0.8) + np.eye(1, 8) / 1000
    weights /= weights.sum(1, keepdims=True)
    overlap = np.minimum(weights[:, None], weights).sum(2)
    expected = np.argwhere(np.triu(1 - overlap / (2 - overlap) <= within, 1))
    chunks = jaccard.close_pairs(sparse.csr_array(weights), within=within)
    found = np.hstack([chunk[:2] for chunk in chunks]).T
    assert sorted(found.tolist()) == expected.tolist() != []


def test_one_camera_counts_as_none(given):
    assert same_partition(pseudo_labels(given["features"], [7] * 500, centre=True), given["labels"])


def test_centring_removes_what_a_camera_adds():
    features, identities = people(30, 12)
    cameras = np.arange(len(features)) % 3
    features += 3 * np.random.default_rng(1).normal(size=(3, 64))[cameras]
    options = {"k1": 12, "camera_aware": False}
    assert adjusted_rand_score(identities, pseudo_labels(features, cameras, **options)) < 0.6
    centred = pseudo_labels(features, cameras, centre=True, **options)
    assert adjusted_rand_score(identities, centred) > 0.95


@pytest.mark.parametrize("cameras", [None, np.arange(6000) % 4])
def test_approximate_neighbours_give_nearly_the_exact_clusters(cameras):
    features, _ = people(300, 20)
    exact, approximate = (
        pseudo_labels(features, cameras, assume_crossing=True, approximate=a) for a in (False, True)
    )
    assert exact.max() > 250
    assert adjusted_rand_score(exact, approximate) > 0.95


@pytest.mark.parametrize(("rows", "width"), [(3, 256), (1100, 257), (3000, 256), (12_000, 48)])
def test_approximate_neighbours_are_found_in_features_without_clusters(rows, width):
    features = F.normalize(torch.randn(rows, width, generator=torch.Generator().manual_seed(0)))
    (found,) = neighbours.approximate_neighbours(features, [31]).lists
    nearest = (features[:200] @ features.T).topk(min(31, rows)).indices.numpy()
    assert (nearest[:, :, None] == found[:200, None]).any(2).mean() > 0.97


@pytest.mark.parametrize("rows", [0, 1, 3, 5])
@pytest.mark.parametrize("with_cameras", [False, True])
def test_fewer_rows_than_neighbours(rows, with_cameras):
    cameras = np.arange(rows) % 2 if with_cameras else None
    labels = pseudo_labels(np.eye(8)[:rows], cameras)
    assert labels.tolist() == [0 if rows >= 4 else -1] * rows


def test_thousands_of_identical_frames_are_one_cluster_in_little_memory():
    features, _ = people(20, 40)
    features = np.vstack([features, np.tile(-features[0], (20_000, 1))]).astype(np.float32)
    tracemalloc.start()
    labels = pseudo_labels(features)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(labels[800:])) == 1
    assert labels[800] >= 0
    assert peak < 100e6


@pytest.mark.parametrize(
    ("looseness", "places", "options"),
    [
        (1e-4, 1, {}),
        (0.01, 2, {"approximate": True}),
        (0.05, 1, {"cameras": None}),
        (0.05, 2, {"assume_crossing": True}),
        (0.3, 1, {"assume_crossing": True, "approximate": True}),
    ],
)
def test_parked_detections_make_few_pairs(looseness, places, options, monkeypatch):
    features, identities = people(30, 16)
    rng, pairs, edges = np.random.default_rng(1), [], graph._edges
    place = np.arange(2400) % places
    # Varying in few directions, like a scene's lighting, and most rows hardly at all.
    changes = rng.normal(size=(2400, 48)) * rng.random((2400, 1)) @ rng.normal(size=(48, 64)) / 7
    parked = rng.normal(size=(places, 64))[place] + looseness * changes
    monkeypatch.setattr(crowds, "_MOST_FOLLOWERS", 100)
    monkeypatch.setattr(graph, "_edges", lambda *a: pairs.extend(edges(*a)) or pairs[-1:])
    options = {"cameras": np.r_[np.arange(480) % 4, place]} | options
    labels = pseudo_labels(np.vstack([features, parked]), eps=0.5, **options)
    assert max(found.nnz for found in pairs) < 20 * len(labels)
    assert adjusted_rand_score(identities, labels[:480]) > 0.9


def test_surplus_followers_go_with_the_nearest_that_is_kept(monkeypatch):
    monkeypatch.setattr(crowds, "_MOST_FOLLOWERS", 3)
    points = F.normalize(torch.eye(3)[[0, 1, 2, 2, 1, 0]] + 0.1)
    lists = np.array([[0, -1], [1, 0], [2, 0], [3, 0], [4, 0], [5, 4]])
    kept, places = crowds.without_followers(points, lists)
    assert kept[places].tolist() == [0, 1, 2, 2, 1, 5]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"features": np.full((9, 4), np.nan)}, "NaN"),
        ({"features": np.ones(9)}, r"\[N, D\]"),
        ({"features": np.eye(9), "cameras": [1, 2]}, "one camera for each"),
        ({"features": np.eye(9), "eps": 1.0}, "eps"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(UserError, match=cause):
        pseudo_labels(**arguments)


@pytest.mark.cuda
@pytest.mark.parametrize("approximate", [False, True])
def test_a_gpu_finds_the_same_clusters(approximate):
    features = F.normalize(torch.from_numpy(people(300, 20)[0]).float())
    on_gpu = pseudo_labels(features.cuda(), approximate=approximate)
    assert adjusted_rand_score(pseudo_labels(features), on_gpu) > 0.99


@pytest.mark.parametrize("noise", [0.8, 1.2, 1.6])
def test_with_no_radius_given_it_takes_the_one_with_most_clusters(noise):
    rng = np.random.default_rng(0)
    features = np.repeat(rng.normal(size=(60, 32)), 12, 0) + noise * rng.normal(size=(720, 32))
    tried = [pseudo_labels(features, eps=eps) for eps in (0.45, 0.5, 0.55, 0.6)]
    assert len({labels.max() for labels in tried}) > 1
    assert np.array_equal(pseudo_labels(features, eps=0), max(tried, key=np.max))
