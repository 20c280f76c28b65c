import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from fastreid.evaluation.query_expansion import aqe
from fastreid.evaluation.rank import eval_market1501
from fastreid.utils.compute_dist import build_dist, compute_jaccard_distance
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from references import assert_matches
from reidbridge import UserError, load_config
from reidbridge.evaluation import ranking
from reidbridge.evaluation.ranking import Labels
from reidbridge.evaluation.scoring import build_distances, score
from support import IDM, results, train


def options(*overrides):
    return load_config(IDM, overrides).TEST


def random_case(seed, people=12, cameras=3):
    rng = torch.Generator().manual_seed(seed)
    identities = torch.randint(people, (150,), generator=rng)
    identities[0] = people  # a query with no match
    views = torch.randint(cameras, (150,), generator=rng)
    features = torch.randn(people + 1, 16, generator=rng)[identities] + torch.randn(
        150, 16, generator=rng
    )
    return (
        features[:30],
        features[30:],
        Labels(identities[:30], views[:30]),
        Labels(identities[30:], views[30:]),
    )


@given(
    st.integers(0, 10**6),
    st.integers(2, 40),
    st.integers(2, 6),
    st.sampled_from([120, 1000, 2**25]),
)
def test_the_metrics_are_fast_reids(seed, people, cameras, block):
    *_, query, gallery = random_case(seed, people, cameras)
    distances = (
        torch.randperm(3600, generator=torch.Generator().manual_seed(seed)).view(30, 120).float()
    )
    arrays = (distances, query.identities, gallery.identities, query.views, gallery.views)
    cmc, precisions, penalties = eval_market1501(*(array.numpy() for array in arrays), 10)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "_DISTANCES_PER_BLOCK", block)
        found = ranking.ranking_metrics(lambda rows: distances[rows], query, gallery)
    expected = [np.mean(precisions), cmc[0], cmc[4], cmc[9], np.mean(penalties)]
    assert list(found.values()) == pytest.approx([100 * value for value in expected], abs=1e-4)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("expand", [False, True])
def test_distances_and_query_expansion_are_fast_reids(metric, expand):
    query, gallery, *_ = random_case(0)
    found = build_distances(
        query, gallery, options("TEST.METRIC", metric, "TEST.AQE.ENABLED", expand)
    )
    sides = aqe(query, gallery, 1, 5, 3.0) if expand else (query, gallery)
    assert_matches(found(torch.arange(30)), build_dist(*sides, metric))


@pytest.mark.filterwarnings("ignore")
def test_reranking_is_fast_reids():
    query, gallery, *_ = random_case(0)
    jaccard = compute_jaccard_distance(
        F.normalize(torch.cat([query, gallery])), 20, 6, search_option=3
    )
    found = build_distances(query, gallery, options("TEST.RERANK.ENABLED", True))
    expected = 0.7 * jaccard[:30, 30:] + 0.3 * build_dist(query, gallery, "cosine")
    assert_matches(found(torch.arange(30)), expected)


def test_thresholds_agree_with_scikit_learns_roc():
    query_features, gallery_features, query, gallery = case = random_case(1)
    found = score(*case, options("TEST.ROC.ENABLED", True))
    cosines = F.normalize(query_features) @ F.normalize(gallery_features).T
    same = query.identities[:, None] == gallery.identities
    counted = ~(same & (query.views[:, None] == gallery.views))
    false, true, _ = roc_curve(same[counted], cosines[counted], drop_intermediate=False)
    for name, rate in (("1%", 0.01), ("0.1%", 0.001)):
        assert found[f"TAR@FAR={name}"] == pytest.approx(100 * true[false <= rate].max())
        accepted = (cosines[~same] > found[f"threshold@FAR={name}"] + 1e-6).float().mean()
        assert rate - 1e-3 < accepted <= rate
    assert found["TPR@FPR=1e-02"] == pytest.approx(found["TAR@FAR=1%"] / 100)


def test_a_collapsed_model_gets_no_credit_and_nan_is_refused():
    query, gallery, *labels = random_case(0)
    assert (
        score(torch.ones_like(query), torch.ones_like(gallery), *labels, options())["Rank-10"] == 0
    )
    with pytest.raises(UserError, match="NaN"):
        score(query * torch.nan, gallery, *labels, options())


def scores_on(folder, run, tmp_path, settings=None):
    settings = {"MODEL.WEIGHTS": run / "model_final.pth", "DATASETS.TESTS": folder} | (
        settings or {}
    )
    return results(train(IDM, tmp_path / "eval", settings, "--eval-only"))["datasets"][str(folder)]


def test_a_gallery_of_five_is_scored_with_every_option(site, idm_run, tmp_path):
    for file in sorted((site / "bounding_box_test").iterdir())[5:]:
        file.unlink()
    everything = {f"TEST.{name}.ENABLED": True for name in ("AQE", "FLIP", "RERANK")}
    assert scores_on(site, idm_run, tmp_path, everything)["Rank-5"] == 100


def test_with_one_camera_an_image_never_matches_itself(site, idm_run, tmp_path):
    """Each query's copy is in the gallery, and its only other match is another person's picture."""
    pictures = sorted((site / "query").glob("*_c1_*"))
    for split, shot, shift in (("query", 0, 0), ("gallery", 0, 0), ("gallery", 1, 1)):
        (tmp_path / "one" / split).mkdir(parents=True, exist_ok=True)
        for person in range(4):
            shutil.copy(
                pictures[(person + shift) % 4],
                tmp_path / "one" / split / f"{person + 1}_c1_{shot}.jpg",
            )
    scores = scores_on(tmp_path / "one", idm_run, tmp_path)
    assert (scores["Rank-1"], scores["Rank-10"], scores["same_camera_rule"]) == (0, 100, False)
