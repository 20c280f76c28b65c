"""Tracks help, through runs of near copies, broken tracks and identity switches."""

import numpy as np
import pytest

from reidbridge import UserError, pseudo_labels
from sightings import WIDTH, embed, score, visits


def walks(seed, **shape):
    """Features, identities and cameras; a track for each person in each camera; and frames."""
    rng = np.random.default_rng(seed)
    people, cameras = visits(rng, **{"people": 60, "shots": 16} | shape)
    order = np.lexsort((people, cameras))
    people, cameras = people[order], cameras[order]
    features = embed(rng, people, cameras, offset=0.7, noise=1.5, view=0.5)
    return features, people, cameras, people.copy(), np.arange(len(people))


def labelled(features, cameras, tracks, frames=None):
    return pseudo_labels(features, cameras, tracks=tracks, frames=frames, eps=0.5, centre=True)


@pytest.mark.parametrize("seed", range(12))
def test_tracks_of_any_shape_are_never_worse_than_none(seed):
    rng = np.random.default_rng(seed)
    shape = {"cameras": rng.choice([1, 2, 4, 12]), "crossing": rng.choice([0, 0.5, 1])}
    features, people, cameras, tracks, frames = walks(seed, skew=rng.choice([0, 1]), **shape)
    without = score(people, labelled(features, cameras, None))
    assert score(people, labelled(features, cameras, tracks, frames)) > without - 0.03


def test_runs_of_near_copies_do_not_hide_the_people():
    features, people, cameras, tracks, _ = walks(0, people=30)
    rows = np.repeat(np.arange(len(people)), 12)
    features = features[rows] + 0.1 * np.random.default_rng(0).normal(size=(len(rows), WIDTH))
    people, cameras, tracks = people[rows], cameras[rows], tracks[rows]
    assert score(people, labelled(features, cameras, None)) < 0.5
    assert score(people, labelled(features, cameras, tracks, np.arange(len(rows)))) > 0.85


@pytest.mark.parametrize("cameras", [1, 3])
def test_broken_tracks_are_joined(cameras):
    features, people, cameras, tracks, frames = walks(1, cameras=cameras, shots=24)
    assert score(people, labelled(features, cameras, 1000 * (frames // 3) + tracks, frames)) > 0.85


@pytest.mark.parametrize("timed", [True, False])
def test_a_track_that_passes_to_someone_else_is_cut(timed):
    rng = np.random.default_rng(2)
    people, cameras = np.repeat(np.arange(60), 8), np.zeros(480, int)
    features, tracks = (
        embed(rng, people, cameras, offset=1),
        np.where(people < 20, people // 2, people),
    )
    order = np.arange(480) if timed else rng.permutation(480)
    labels = labelled(features[order], None, tracks[order], order if timed else None)
    assert score(people[order], labels) == 1


def test_twins_seen_together_stay_two_people():
    rng = np.random.default_rng(3)
    people = np.repeat(np.arange(40), 6)
    features = embed(rng, people // 2, np.zeros(240, int))
    one_after_another, side_by_side = np.arange(240), people // 2 * 6 + np.arange(240) % 6
    assert score(people // 2, labelled(features, None, people, one_after_another)) > 0.95
    assert score(people, labelled(features, None, people, side_by_side)) == 1


def test_a_few_people_in_one_camera_are_not_merged_for_want_of_neighbours():
    people = np.repeat(np.arange(7), 20)
    features = embed(np.random.default_rng(4), people, np.zeros(140, int), offset=1)
    assert score(people, labelled(features, None, people)) > 0.8


def test_names_count_within_their_camera_and_some_crops_have_none():
    people, cameras = np.repeat(np.arange(40), 6), np.repeat([0, 1], 120)
    features = embed(np.random.default_rng(5), people, cameras)
    tracks = [None if row % 6 == 0 else f"t{person % 20}" for row, person in enumerate(people)]
    assert score(people, labelled(features, cameras, tracks)) > 0.95
    untracked = labelled(features, cameras, np.full(240, -1))
    assert untracked.tolist() == labelled(features, cameras, None).tolist()


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_single_track_is_one_class_or_a_lone_crop(rows):
    features = 1 + 0.1 * np.random.default_rng(6).normal(size=(rows, WIDTH))
    assert labelled(features, None, [7] * rows).tolist() == ([0] * rows if rows > 1 else [-1])


def test_columns_that_do_not_fit_are_refused():
    with pytest.raises(UserError, match="one track for each of the 3 rows"):
        pseudo_labels(np.eye(3), tracks=[1, 2])
    with pytest.raises(UserError, match="frames need a track"):
        pseudo_labels(np.eye(3), frames=[1, 2, 3])
