"""The score, verdict and threshold that held-out tracks give without identities."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize

import sightings
from reidbridge import Pool
from reidbridge.data.crops import Crop
from reidbridge.evaluation.evidence import THRESHOLD, HeldOutTracks, compare, without_switches


def walking(people, length=4, cameras=2, abreast=2):
    """A track for each entry of `people`. Returns them, and each crop's person and camera."""
    crops = [
        Crop("", camera=str(group % cameras), track=str(track), frame=100 * group + step)
        for track, group in enumerate(np.arange(len(people)) // abreast)
        for step in range(length)
    ]
    pool = Pool.of([crops])
    return HeldOutTracks(pool), np.repeat(people, length), pool.cameras


def test_a_tracks_score_is_scikit_learns_average_precision():
    tracks, people, cameras = walking(range(12))
    rows = normalize(sightings.embed(np.random.default_rng(0), people, cameras, noise=3))
    late, precisions = np.arange(len(rows)) % 4 >= 2, []
    for row, person, camera, half in zip(rows, people, cameras, late, strict=True):
        among = (cameras == camera) & ((people != person) | (late != half))
        precisions.append(average_precision_score(people[among] == person, rows[among] @ row))
    expected = 100 * np.reshape(precisions, (12, 4)).mean(1)
    assert 20 < expected.mean() < 90
    assert tracks.scores(torch.from_numpy(rows)) == pytest.approx(expected)


def test_a_model_that_knows_only_cameras_or_nothing_scores_badly():
    tracks, _, cameras = walking(range(40))
    for rows in (np.eye(2)[cameras], np.ones((len(cameras), 2))):
        assert max(tracks.scores(torch.from_numpy(rows))) < 5


def test_a_long_track_costs_no_more_than_a_short_one():
    assert len(walking(range(3), length=5000)[0].paths) == 24


@pytest.mark.parametrize("staff", [400, 10])
def test_the_threshold_holds_however_often_people_come_back(staff):
    tracks, people, cameras = walking(np.arange(400) % staff, abreast=5)
    rows = normalize(sightings.embed(np.random.default_rng(1), people, cameras, offset=1, noise=1))
    found = tracks.threshold(torch.from_numpy(rows))
    strangers = (people[:, None] != people) & (cameras[:, None] == cameras)
    assert 0.005 < ((rows @ rows.T)[strangers] > found[THRESHOLD]).mean() < 0.02
    assert found["pairs_seen_together"] == 80 * 10


@pytest.mark.parametrize("seed", range(12))
def test_the_verdict_is_a_paired_t_tests(seed):
    rng = np.random.default_rng(seed)
    before = rng.uniform(30, 70, 8)
    after = before + rng.normal(seed - 6, 5, 8)
    test = stats.ttest_rel(after, before)
    expected = "unclear" if test.pvalue > 0.1 else "better" if test.statistic > 0 else "worse"
    assert compare(before, after)["verdict"] == expected
    assert compare(before, before)["verdict"] == "unclear"


def test_a_track_that_passes_to_a_neighbour_is_scored_on_its_longest_piece(tmp_path):
    colours, crops = np.random.default_rng(0).integers(256, size=(9, 4, 1, 3), dtype=np.uint8), []
    for track, frame in np.ndindex(8, 8):
        person = 8 if track == 2 and frame < 3 else track
        Image.fromarray(colours[person]).save(file := tmp_path / f"{track}-{frame}.png")
        crops.append(Crop(str(file), track=str(track), frame=frame))
    left_out = {crop.path for crop in crops} - set(without_switches(Pool.of([crops])).paths)
    assert left_out == {str(tmp_path / f"2-{frame}.png") for frame in range(3)}
