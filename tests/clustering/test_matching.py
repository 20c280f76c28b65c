"""Matches across cameras compete, so that a lookalike of many does not take them all."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from reidbridge import pseudo_labels
from reidbridge.clustering import linking
from reidbridge.clustering.matching import candidates, match_chances
from sightings import embed, score


@pytest.mark.parametrize("seed", range(8))
def test_sure_matches_are_the_best_assignment(seed):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(0, 2, (12, 12)) + 12 * np.eye(12)[rng.permutation(12)]
    log_odds[:, 0] += 15  # everybody's best match
    ends = np.indices(log_odds.shape).reshape(2, -1) + np.array([[0], [100]])
    chances = match_chances(ends, log_odds.ravel()).reshape(12, 12)
    assert np.array_equal(np.nonzero(chances > 0.5), linear_sum_assignment(-log_odds))
    assert max(chances.sum(0).max(), chances.sum(1).max()) < 1.1
    twice = match_chances(np.hstack([ends, ends[::-1]]), np.tile(log_odds.ravel(), 2))
    assert twice == pytest.approx(np.tile(chances.ravel(), 2))


def test_candidates_are_the_nearest_that_are_not_barred():
    rng = np.random.default_rng(0)
    looks, barred = rng.normal(size=(300, 8)), rng.random((300, 300)) < 0.99
    found, _ = candidates(looks, looks, 4, lambda part: barred[part])
    for row, own in enumerate(found):
        allowed = sorted(np.flatnonzero(~barred[row]), key=lambda at: -looks[at] @ looks[row])
        assert own.tolist() == [*allowed, -1, -1, -1, -1][:4]


def test_people_who_look_different_in_each_camera_are_matched(monkeypatch):
    people, cameras = np.tile(np.repeat(np.arange(150), 5), 2), np.repeat([0, 1], 750)
    features = embed(np.random.default_rng(0), people, cameras, offset=1, view=1.2)
    matched = score(people, pseudo_labels(features, cameras, tracks=people))
    monkeypatch.setattr(linking.Pieces, "_matched", lambda _, people: people)
    assert matched > score(people, pseudo_labels(features, cameras, tracks=people)) + 0.1
