"""Float32 where it is promised, and float16's skipped steps."""

import functools
import threading

import pytest
import torch

from reidbridge import Embedder
from reidbridge.device import exact_float32
from reidbridge.engine import step
from reidbridge.evaluation import scoring
from reidbridge.modeling.baseline import PairedBaseline
from support import IDM, KRC, assert_same_weights, last_periodic, train

CONVOLUTIONS, PRODUCTS = torch.backends.cudnn.conv, torch.backends.cuda.matmul
EXACT = ["ieee", "ieee", False, False, "highest"]


def settings():
    """Through the newer interface and the older, which refuses when the two disagree."""
    found = [CONVOLUTIONS.fp32_precision, PRODUCTS.fp32_precision]
    for read in (
        lambda: torch.backends.cudnn.allow_tf32,
        lambda: PRODUCTS.allow_tf32,
        torch.get_float32_matmul_precision,
    ):
        try:
            found.append(read())
        except RuntimeError:
            found.append("refused")
    return found


@pytest.fixture(autouse=True)
def torchs_defaults_afterwards():
    yield
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = True
    for owner in (torch.backends, PRODUCTS, torch.backends.mkldnn.matmul):
        owner.fp32_precision = "none"


@pytest.mark.parametrize(
    "choose",
    [
        lambda: None,
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(PRODUCTS, "allow_tf32", True),
        lambda: setattr(torch.backends.cudnn, "allow_tf32", False),
        lambda: setattr(PRODUCTS, "fp32_precision", "tf32"),
        lambda: setattr(CONVOLUTIONS, "fp32_precision", "ieee"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_tf32_is_off_within_and_the_callers_choice_returns(choose):
    choose()
    before = settings()
    with pytest.raises(KeyError), exact_float32():
        assert settings() == EXACT
        raise KeyError
    assert settings() == before


def test_a_thread_that_leaves_does_not_restore_tf32_under_another():
    def other():
        with exact_float32():
            entered.set()
            left.wait()
            seen.append(settings())

    before, seen, entered, left = settings(), [], threading.Event(), threading.Event()
    with exact_float32():
        (thread := threading.Thread(target=other)).start()
        entered.wait()
    left.set()
    thread.join()
    assert (seen, settings()) == ([EXACT], before)


def test_scoring_and_embedding_are_exact_and_training_is_as_chosen(site, tmp_path, monkeypatch):
    def watch(owner, name, stage):
        def watched(*args):
            seen.setdefault(stage(*args), set()).add(tuple(settings()))
            return original(*args)

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, watched)

    seen = {}
    watch(PairedBaseline, "forward", lambda model, _: "step" if model.training else "embedding")
    watch(scoring, "ranking_metrics", lambda *_: "distances")
    torch.set_float32_matmul_precision("high")
    embed = Embedder(train(IDM, tmp_path / "run"), device="cpu")
    images = sorted(site.glob("query/*"))
    plain = embed(images)
    with torch.autocast("cpu", torch.bfloat16):
        assert (embed(images) == plain).all()
    assert seen["embedding"] == seen["distances"] == {tuple(EXACT)}
    assert seen["step"] == {("tf32", "tf32", True, True, "high")}


SGD = {"SOLVER.OPT": "SGD", "SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 3}
FROZEN = {"MODEL.FREEZE_LAYERS": ["backbone.layer1"], "SOLVER.FREEZE_ITERS": 1}


@pytest.mark.parametrize(
    ("config", "keys", "overflowing"), [(IDM, {}, 0), (KRC, {}, 0), (IDM, FROZEN, 1)]
)
def test_sgd_goes_on_after_a_parameters_first_step_overflows(
    config, keys, overflowing, tmp_path, monkeypatch, request
):
    class Overflowing(torch.amp.GradScaler):
        """Each site has a scaler of its own."""

        def __init__(self, *_, **__):
            super().__init__("cpu")
            self.steps = 0

        def scale(self, loss):
            self.steps += 1
            return super().scale(loss * (torch.inf if self.steps == overflowing + 1 else 1))

    monkeypatch.setattr(torch.amp, "GradScaler", Overflowing)
    torch.use_deterministic_algorithms(True)  # which fills uninitialised memory with NaN
    request.addfinalizer(functools.partial(torch.use_deterministic_algorithms, False))
    solver = last_periodic(train(config, tmp_path, SGD | keys))["solver"]
    assert solver["scaler"]["scale"] == 2.0**15  # halved once
    momenta = [moments["momentum_buffer"] for moments in solver["optimizer"].values()]
    assert len(momenta) > 30
    assert all(momentum.isfinite().all() and momentum.any() for momentum in momenta)


@pytest.mark.parametrize("nesterov", [False, True])
def test_without_an_overflow_sgd_gives_torchs_own_weights(nesterov, tmp_path, monkeypatch):
    def as_torch_starts(*args):
        optimizer = build(*args)
        optimizer.state.clear()
        return optimizer

    keys, build = SGD | {"SOLVER.NESTEROV": nesterov}, step.build_optimizer
    ours = train(IDM, tmp_path / "ours", keys)
    monkeypatch.setattr(step, "build_optimizer", as_torch_starts)
    assert_same_weights(ours, train(IDM, tmp_path / "torch", keys))
