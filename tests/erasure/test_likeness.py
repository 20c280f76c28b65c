import numpy as np
import pytest

from reidbridge.erasure.likeness import USUAL_LIKENESS, likeness


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize("common", [0, 1, 10])
def test_a_person_stands_out_however_alike_the_model_makes_everyone(common):
    rng = np.random.default_rng(0)
    people, cameras = rng.normal(size=(201, 1, 128)), rng.normal(size=(2, 128))
    seen = people + cameras[np.arange(8) % 2] + 0.6 * rng.normal(size=(201, 8, 128))
    rows = unit(seen + common * rng.normal(size=128))
    gallery = rows[:200, 3:].reshape(-1, 128)
    assert np.flatnonzero(likeness(rows[7, :3], gallery) >= 5).tolist() == [*range(35, 40)]
    assert likeness(rows[200, :3], gallery).max() < 5


@pytest.mark.parametrize("theirs", [20, 36, 40])
def test_a_gallery_may_be_mostly_one_person(theirs):
    rng = np.random.default_rng(1)
    people = rng.normal(size=(43, 64))
    people[: 3 + theirs] = people[0]
    rows = unit(people + 0.3 * rng.normal(size=people.shape))
    guessed = likeness(rows[:3], rows[3:]) >= USUAL_LIKENESS
    assert guessed[:theirs].mean() > 0.7 and not guessed[theirs:].any()


def test_among_a_few_rows_all_are_guesses():
    rows = unit(np.random.default_rng(1).normal(size=(5, 16)))
    assert (likeness(rows[:1], rows[1:]) >= USUAL_LIKENESS).all()
