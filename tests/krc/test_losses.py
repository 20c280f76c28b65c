import pytest
import torch
import torch.nn.functional as F
from scipy import stats

from references import assert_matches, authors
from reidbridge import REID_HEADS_REGISTRY, Outputs, load_config
from reidbridge.krc.distillation import with_distillation
from reidbridge.krc.rehearsal import RehearsalLoss
from support import KRC


@pytest.fixture
def given():
    return authors("krc")


def distillation(own, other, form):
    """By the head that KRC.DISTILLATION selects, with every class an earlier one."""
    cfg = with_distillation(load_config(KRC, ["KRC.DISTILLATION", form]))
    head, labels = REID_HEADS_REGISTRY.get(cfg.MODEL.LOSSES.NAME[-1])(cfg), torch.zeros(len(own))
    teacher = Outputs(other, other, other, labels, labels, labels, 0).detach()
    return head(Outputs(own, own, own, labels, labels, labels, 0, None, 11, teacher))["loss_anti"]


def test_distillation_and_its_gradients_match_the_authors(given):
    working, memory = (given[f"logits_{side}"].requires_grad_() for side in ("working", "memory"))
    anti = distillation(working, memory, "mean_logits")
    cali = distillation(memory, working, "mean_logits")
    (anti + cali).backward()
    assert_matches(anti, given["loss_anti"])
    assert_matches(cali, given["loss_cali"])
    assert_matches(working.grad, given["grad_logits_working"])
    assert_matches(memory.grad, given["grad_logits_memory"])


def test_the_papers_jensen_shannon_form(given):
    found = distillation(given["logits_working"], given["logits_memory"], "jensen_shannon")
    assert_matches(found, 1.153756)


def test_lwf_is_the_divergence_from_the_old_model(given):
    p, q = ((given[f"logits_{side}"] / 2).softmax(1) for side in ("working", "memory"))
    found = distillation(given["logits_working"], given["logits_memory"], "lwf")
    assert_matches(found, 4 * (q * (q / p).log()).sum(1).mean())


@pytest.mark.parametrize(
    ("soft", "expected"), [(True, "loss_soft_triplet"), (False, "loss_triplet")]
)
def test_rehearsal_matches_the_authors_and_never_classifies_exemplars(given, soft, expected):
    features, labels = given["features"].repeat(2, 1), given["labels"].repeat(2)
    logits = torch.cat([torch.full((16, 11), torch.nan), given["logits_working"]])
    outputs = Outputs(features, features, logits, labels, labels, labels, reference_rows=16)
    losses = RehearsalLoss(smoothing=0.1, margin=0.3, soft=soft)(outputs)
    assert_matches(losses["loss_cls"], given["loss_cls"])
    assert_matches(losses["loss_triplet"], given[expected])
    assert_matches(losses["loss_exemplar_triplet"], given["loss_triplet"])


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("hard", [False, True])
def test_rehearsal_honours_the_keys_of_its_two_losses(normalise, hard):
    keys = {"CE.SCALE": 3, "TRI.SCALE": 5, "TRI.NORM_FEAT": normalise, "TRI.HARD_MINING": hard}
    cfg = load_config(KRC, [part for k, v in keys.items() for part in (f"MODEL.LOSSES.{k}", v)])
    rows = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
    labels = torch.arange(6) // 2
    features, both = rows.repeat(2, 1), labels.repeat(2)
    losses = RehearsalLoss(cfg)(Outputs(features, features, features, both, both, both, 6))

    unit, same = F.normalize(rows), labels[:, None] == labels
    distances = torch.cdist(unit, unit).square() if normalise else torch.cdist(rows, rows)
    positives, negatives = distances[same].view(6, 2), distances[~same].view(6, 4)
    sharpness = 1e4 if hard else 1
    positive = (positives * (sharpness * positives).softmax(1)).sum(1)
    negative = (negatives * (-sharpness * negatives).softmax(1)).sum(1)
    soft = F.cross_entropy(torch.stack([positive, negative], 1), torch.tensor([[0.3, 0.7]] * 6))
    expected = {
        "loss_cls": 3 * F.cross_entropy(rows, labels, label_smoothing=0.1),
        "loss_triplet": 5 * soft,
        "loss_exemplar_triplet": 5 * F.relu(positive - negative + 0.3).mean(),
    }
    torch.testing.assert_close(losses, expected, rtol=1e-3, atol=0)


def test_feature_replay_is_the_exemplars_cosine_distance_after_standardising():
    own, taught = torch.randn(2, 8, 6, generator=torch.Generator().manual_seed(0))
    labels, head = torch.arange(8), REID_HEADS_REGISTRY.get("FeatureReplayLoss")(weight=1 / 15)

    def loss(rows, teachers):
        teacher = Outputs(teachers, teachers, teachers, labels, labels, labels, 4)
        return head(Outputs(rows, rows, rows, labels, labels, labels, 4, teacher=teacher))

    left, right = (torch.tensor(stats.zscore(side[:4].numpy())) for side in (own, taught))
    expected = 1 - (F.normalize(left) * F.normalize(right)).sum(1).mean()
    assert_matches(loss(own, taught)["loss_replay"], expected)
    assert loss(torch.cat([3 * taught[:4] + 1, own[4:]]), taught)["loss_replay"] < 1e-6
