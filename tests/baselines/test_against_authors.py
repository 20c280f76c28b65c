import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar

from references import assert_matches, authors, same_partition
from reidbridge import Labelling, Outputs
from reidbridge.baselines.cluster_contrast import ClusterContrastLoss
from reidbridge.baselines.icarl import Herding, ICaRLLoss
from reidbridge.baselines.spcl import HybridMemoryLoss, SelfPaced
from reidbridge.baselines.ucir import UCIRLoss


@pytest.fixture
def theirs():
    return authors("baselines")


def outputs(rows, logits, labels, reference_rows=0, indices=None, **more):
    return Outputs(rows, rows, logits, labels, labels, indices, reference_rows, **more)


def test_cluster_contrast(theirs):
    head = ClusterContrastLoss(temperature=0.05, momentum=0.1, instances=4)
    head.relabel(Labelling(theirs["cc_memory"], torch.arange(6), None, 0))
    rows = theirs["cc_x"].requires_grad_()
    loss = head(outputs(rows, None, theirs["cc_labels"]))["loss_cluster"]
    loss.backward()
    assert_matches(loss, theirs["cc_loss"])
    assert_matches(rows.grad, theirs["cc_grad"])
    assert_matches(head.memory, theirs["cc_after"])


def test_spcls_hybrid_memory(theirs):
    """Their code adds 1e-6 to each probability, which the tolerance allows for."""
    head = HybridMemoryLoss(temperature=0.05, momentum=0.2, instances=2)
    memory, labels, drawn = (theirs[f"spcl_{name}"] for name in ("memory", "labels", "rows"))
    head.relabel(Labelling(memory[3:], labels[3:], None, 3, earlier_rows=memory[:3]))
    rows = theirs["spcl_x"].requires_grad_()
    losses = head(outputs(rows, torch.zeros(8, 10), labels[drawn], 4, drawn - 3, first_class=3))
    sum(losses.values()).backward()
    assert_matches(losses["loss_source"], theirs["spcl_source"])
    assert_matches(losses["loss_target"], theirs["spcl_target"])
    assert_matches(rows.grad[4:], theirs["spcl_target_grad"], 1e-3)
    assert_matches(head.memory, theirs["spcl_after"])

    head.relabel(Labelling(memory[3:], labels[3:], None, 3, earlier_rows=memory[:3]))
    assert_matches(head.memory[:3], theirs["spcl_after"][:3])


def test_spcls_reliable_clusters_keep_the_first_epochs_bar(theirs):
    labeller = SelfPaced(None)
    for epoch in range(2):
        given = theirs[f"paced_given_{epoch}"].numpy()
        found = labeller.reliable(*given)
        assert same_partition(found, theirs[f"paced_{epoch}"])
        assert len(set(found)) > len(set(given[0])) + (given[0] < 0).sum()


def test_ucir(theirs):
    head = UCIRLoss(less_forget=5, margin=0.5, negatives=2, scale=16)
    rows, labels = theirs["ucir_x"].requires_grad_(), theirs["ucir_labels"]
    logits = 16 * F.normalize(rows) @ theirs["ucir_weight"].T
    teacher = outputs(theirs["ucir_teacher"], None, labels, 4)
    losses = head(outputs(rows, logits, labels, 4, first_class=6, teacher=teacher))
    sum(losses.values()).backward()
    assert_matches(losses["loss_less_forget"], theirs["ucir_less_forget"])
    assert_matches(losses["loss_ranking"], theirs["ucir_ranking"])
    assert_matches(rows.grad, theirs["ucir_grad"])


def test_icarl(theirs, monkeypatch):
    """Avalanche's logits hold their bias, and it takes the mean of the 10 classes, not the sum."""
    monkeypatch.setattr(ICaRLLoss, "fit_bias", lambda *_: None)
    logits, labels = theirs["icarl_logits"].requires_grad_(), theirs["icarl_labels"]
    head = ICaRLLoss()
    head.bias -= 2
    assert_matches(
        head(outputs(None, logits + 2, labels))["loss_icarl"] / 10, theirs["icarl_first"]
    )
    head.start_site(0, 0, 0)
    head.bias -= 1
    teacher = outputs(None, theirs["icarl_teacher"] + 2, labels)
    loss = (
        head(outputs(None, logits + 3, labels, first_class=6, teacher=teacher))["loss_icarl"] / 10
    )
    loss.backward()
    assert_matches(loss, theirs["icarl_loss"])
    assert_matches(logits.grad, theirs["icarl_grad"], 1e-6)


@pytest.mark.parametrize("spread", [0.1, 1, 4])
def test_icarls_bias_is_the_best_for_its_batch(spread):
    torch.manual_seed(0)
    logits, labels = spread * torch.randn(32, 300), torch.arange(32)
    exact, targets = logits.double(), F.one_hot(labels, 300).double()
    best = minimize_scalar(
        lambda bias: F.binary_cross_entropy_with_logits(exact + bias, targets).item()
    )
    found = ICaRLLoss()(outputs(None, logits, labels))["loss_icarl"]
    assert found.item() == pytest.approx(300 * best.fun, rel=1e-4)


def test_herding(theirs):
    herding = Herding(identities=1, per_identity=6)
    found = herding(theirs["herding_x"], np.zeros(15, int), np.random.default_rng(0))
    assert found.tolist() == theirs["herding_order"][:6].tolist()
