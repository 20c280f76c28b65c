import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from reidbridge.data.sampler import (
    batches_by_site,
    gallery_batches,
    identity_batches,
    shuffled_batches,
)

IMAGES = st.lists(st.tuples(st.integers(-1, 9), st.integers(0, 2)), min_size=1, max_size=60).filter(
    lambda images: max(images)[0] >= 0
)


@given(IMAGES, st.integers(1, 12), st.integers(1, 5), st.integers(0, 99))
def test_batches_hold_whole_identities_from_other_cameras(images, identities, instances, seed):
    labels, cameras = np.array(images).T
    first, again = (
        np.stack(
            list(
                itertools.islice(
                    identity_batches(
                        labels, cameras, identities, instances, np.random.default_rng(seed)
                    ),
                    5,
                )
            )
        )
        for _ in range(2)
    )
    assert (first == again).all()
    for batch in first.reshape(5, identities, instances):
        assert (labels[batch] == labels[batch[:, :1]]).all()
        assert labels[batch].min() >= 0
        if identities <= len(set(labels) - {-1}):
            assert len(set(labels[batch[:, 0]])) == identities
        for anchor, *others in batch:
            elsewhere = np.flatnonzero((labels == labels[anchor]) & (cameras != cameras[anchor]))
            if len(elsewhere):
                assert set(others) <= set(elsewhere)
                assert len(set(others)) == min(len(others), len(elsewhere))


def test_a_round_shows_each_labelled_image_once():
    labels = np.array([0, -1, 0, 1, 1, -1, 2, 2])
    batches = shuffled_batches(labels, 2, np.random.default_rng(0))
    assert sorted(np.concatenate([next(batches) for _ in range(3)])) == [0, 2, 3, 4, 6, 7]


def test_exemplars_come_eight_identities_from_each_site_in_turn():
    labels, sites = np.arange(120) // 2, np.arange(120) // 40
    batches = batches_by_site(labels, sites, 16, 2, np.random.default_rng(0))
    rows = np.concatenate([next(batches) for _ in range(3)])
    assert sites[rows].tolist() == np.repeat([0, 1, 2, 0, 1, 2], 16).tolist()
    assert (labels[rows[::2]] == labels[rows[1::2]]).all()


def test_spcls_round_shows_a_lone_image_once_and_a_cluster_in_full():
    labels = np.array([0, 0, 1, -1, 2, 3, 3, 3, 3, 3])
    batches = gallery_batches(labels, np.zeros(10, int), 5, 4, np.random.default_rng(0))
    for _ in range(3):
        rows = np.concatenate([next(batches), next(batches)])
        assert np.bincount(labels[rows]).tolist() == [4, 1, 1, 4]
        assert len(set(rows)) == 8
