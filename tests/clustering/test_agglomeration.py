import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from reidbridge.clustering.agglomeration import average_linkage
from reidbridge.clustering.constraints import obeying
from reidbridge.data.constraints import Constraints


@given(st.integers(0, 10**6), st.integers(2, 60), st.integers(0, 30))
def test_it_merges_as_scipy_does_with_cannot_links_as_vast_distances(seed, size, barred):
    rng = np.random.default_rng(seed)
    rows = normalize(rng.normal(size=(size, 8))).astype(np.float32)
    apart = np.array([rng.choice(size, 2, replace=False) for _ in range(barred)], int).reshape(
        -1, 2
    )
    distances = 1 - rows.astype(float) @ rows.T
    distances[*apart.T] = distances[*apart.T[::-1]] = 1e9
    theirs = hierarchy.linkage(squareform(distances, checks=False), "average")
    tree = average_linkage(rows, np.arange(size), apart, floor=0)
    assert tree.similarities == pytest.approx(1 - theirs[theirs[:, 2] < 1, 2], abs=1e-5)
    assert adjusted_rand_score(tree.labels(), hierarchy.fcluster(theirs, 1, "distance")) == 1


@given(st.integers(0, 10**6))
def test_any_labels_are_made_to_obey_and_the_rest_stay(seed):
    rng = np.random.default_rng(seed)
    labels, people = (
        rng.integers(-1, 12, 60),
        np.where(rng.random(60) < 0.3, rng.integers(0, 6, 60), -1),
    )
    apart = np.array([[0, 1], [1, 2], [3, 5]])
    found = obeying(labels, rng.normal(size=(60, 5)), Constraints(people, apart), None)
    of = [set(found[people == person]) for person in range(6)]
    assert all(len(own) <= 1 for own in of)
    assert all(own != {-1} for person, own in enumerate(of) if (people == person).sum() > 1)
    assert not any(of[left] & of[right] - {-1} for left, right in apart)
    untouched = ~np.isin(labels, labels[people >= 0]) & (labels >= 0)
    assert adjusted_rand_score(labels[untouched], found[untouched]) == 1
    assert (found[(labels < 0) & (people < 0)] == -1).all()
