"""Whether adaptation is going well, judged from the clusters alone by rules of thumb."""

from typing import NamedTuple

from reidbridge.evaluation.verdicts import MOST_SINGLE_CAMERA, ONE_CAMERA_ADVICE
from reidbridge.report.run import Record

_EPOCHS_TO_JUDGE = 3
_MOST_OUTLIERS = 0.5
_LEAST_AGREEMENT = 0.5
_LARGEST_CLUSTER = 0.2
_FEWEST_CLUSTERS = 8
_COLLAPSED_WITHIN = 0.05


class Sign(NamedTuple):
    good: bool
    finding: str
    advice: str  # for when it is not good


class Diagnosis(NamedTuple):
    site: int
    verdict: str  # "well", "attention" or "early"
    signs: list[Sign]


def diagnose(clusterings: list[Record]) -> list[Diagnosis]:
    """One diagnosis for each unlabelled site."""
    found = []
    for site in dict.fromkeys(record["site"] for record in clusterings):
        epochs = [record for record in clusterings if record["site"] == site]
        signs = _signs(epochs)
        verdict = "well" if all(sign.good for sign in signs) else "attention"
        found.append(
            Diagnosis(site, verdict if len(epochs) >= _EPOCHS_TO_JUDGE else "early", signs)
        )
    return found


def _signs(epochs: list[Record]) -> list[Sign]:
    first, last = epochs[0], epochs[-1]
    peak = max(epoch["clusters"] for epoch in epochs)
    signs = [
        Sign(
            last["outlier_share"] <= _MOST_OUTLIERS,
            f"{last['outlier_share']:.0%} of the images are in no cluster; at first it was "
            f"{first['outlier_share']:.0%}.",
            "Most images are not trained on. Train longer, or raise CLUSTER.EPS (0 tries to 0.6).",
        ),
        Sign(
            last["clusters"] >= max(_FEWEST_CLUSTERS, peak / 2)
            and last["largest_cluster_share"] <= _LARGEST_CLUSTER,
            f"There are {last['clusters']:,} clusters, and the largest holds "
            f"{last['largest_cluster_share']:.0%} of the images. Compare that with the number of "
            "people you expect.",
            "Different people are being merged. Lower CLUSTER.EPS (0 tries from 0.45).",
        ),
    ]
    if (share := last.get("single_camera_share")) is not None:
        finding = f"{share:.0%} of the clusters lie within a single camera."
        advice = (
            f"{ONE_CAMERA_ADVICE} Check that CLUSTER.CAMERA_AWARE and CLUSTER.CENTRE_CAMERAS are "
            "set, and if nearly everybody crosses, add CLUSTER.ASSUME_CROSSING."
        )
        signs.append(Sign(share <= MOST_SINGLE_CAMERA, finding, advice))
    if (agreement := last.get("label_agreement")) is not None:
        finding = f"The last two clusterings agree at {agreement:.2f} (adjusted Rand index)."
        advice = "The labels have not settled. Train for longer, or lower SOLVER.BASE_LR."
        signs.append(Sign(agreement >= _LEAST_AGREEMENT, finding, advice))
    return signs


def mixer_sign(steps: list[Record]) -> Sign | None:
    if not steps:
        return None
    mean = steps[-1]["mixer_mean"]
    return Sign(
        _COLLAPSED_WITHIN < mean < 1 - _COLLAPSED_WITHIN,
        f"The mixtures are on average {mean:.1%} source.",
        "The mixer has collapsed onto one domain, so there is no intermediate one. Clustering "
        "still adapts the model. MODEL.IDM.MIXER balanced prevents this.",
    )
