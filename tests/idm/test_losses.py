import pytest
import torch

from references import assert_matches, authors
from reidbridge import REID_HEADS_REGISTRY, Outputs, load_config
from reidbridge.idm.mixer import BalancedMixer, BetaMixer, LearnedMixer, mix

WEIGHTS = {"cls": 0.3, "triplet": 1, "xbm": 1, "bridge_pred": 0.7, "bridge_feat": 0.1, "div": 1}


@pytest.fixture
def given():
    return authors("idm")


def papers_losses(given):
    """The loss heads of the paper's config, on the reference batch."""
    cfg = load_config("configs/IDM/duke2market.yml")
    heads = {name: REID_HEADS_REGISTRY.get(name)(cfg) for name in cfg.MODEL.LOSSES.NAME}
    heads["XBMLoss"].start_site(images=100, batch_size=16, feature_width=16)
    heads["XBMLoss"].enqueue(given["memory_features"], given["memory_labels"], torch.arange(40))
    features, logits, factors = (
        given[k].requires_grad_() for k in ("features", "logits", "factors")
    )
    unused = torch.zeros(16, dtype=torch.int64)
    outputs = Outputs(features, features, logits, given["labels"], unused, unused, 8, factors)
    return {name: loss for head in heads.values() for name, loss in head(outputs).items()}


@pytest.mark.parametrize("name", WEIGHTS)
def test_each_loss_matches_the_authors(given, name):
    assert_matches(papers_losses(given)[f"loss_{name}"] / WEIGHTS[name], given[f"loss_{name}"])


def test_the_total_and_its_gradients_match_the_authors(given):
    total = sum(papers_losses(given).values())
    total.backward()
    assert_matches(total, given["loss_total"])
    for name in ("features", "logits", "factors"):
        assert_matches(given[name].grad, given[f"grad_{name}"])


def test_the_mixer_matches_the_authors(given):
    mixer = LearnedMixer(channels=8)
    mixer.load_state_dict({name: given[name.replace(".", "_")] for name in mixer.state_dict()})
    source, target = given["map_source"].requires_grad_(), given["map_target"]
    factors = mixer(source, target)
    assert_matches(factors, given["factors"])
    assert_matches(mix(source, target, factors), given["map_inter"])
    assert torch.autograd.grad(factors[0, 0], source, allow_unused=True) == (None,)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kind", "collapses"), [(LearnedMixer, True), (BalancedMixer, False)])
def test_only_the_plain_mixer_collapses_and_onto_the_source_if_it_starts_there(
    kind, collapses, seed
):
    """With a linear network after the mixer, Eq. 7 is 2a(1 - a) times the parents' distance."""
    torch.manual_seed(seed)
    mixer = kind(channels=64, source_bias=1.0)
    optimizer = torch.optim.Adam(mixer.parameters(), 3.5e-4)
    for _ in range(150):
        factors = mixer(*(2 + torch.randn(2, 32, 64, 4, 2).relu()))
        loss = 0.1 * 20 * 2 * factors.prod(1).mean() - factors.std(0, correction=0).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    deviation, mean = torch.std_mean(factors[:, 0])
    assert mean.item() == pytest.approx(1 if collapses else 0.5, abs=0.05)
    assert (deviation < 0.05) == collapses


def test_mixup_draws_from_the_beta_distribution():
    torch.manual_seed(0)
    maps = torch.zeros(20_000, 1, 1, 1)
    factors = BetaMixer(alpha=0.5)(maps, maps)
    assert_matches(factors.sum(1), torch.ones(20_000))
    assert factors[:, 0].var() == pytest.approx(1 / (4 * (2 * 0.5 + 1)), rel=0.03)
