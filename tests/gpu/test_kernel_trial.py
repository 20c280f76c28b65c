"""The trial that Triton's kernels must pass, with the plain functions standing in for them."""

import pytest
import torch

import plain_kernels
from reidbridge.modeling.layers import grouped_norm
from reidbridge.modeling.layers.norm_trial import trial_shape

fused_norm = pytest.importorskip("reidbridge.modeling.layers.fused_norm", exc_type=ImportError)

RESULTS = {  # the function that gives each, and its place among `out` and the two returned
    "output": ("normalise", 0),
    "mean": ("normalise", 1),
    "variance": ("normalise", 2),
    "input gradient": ("differentiate", 0),
    "bias gradient": ("differentiate", 1),
    "weight gradient": ("differentiate", 2),
}


@pytest.fixture
def install(monkeypatch):
    """Sound kernels that compute in float32, as Triton's do, and then `spoil` their results."""

    def kernel(name, spoil):
        def run(*arguments):
            *inputs, eps, out = arguments
            exact = torch.empty(out.shape)
            table = getattr(plain_kernels, name)(*(value.float() for value in inputs), eps, exact)
            spoil(name, [out.copy_(exact), *table])
            return table

        monkeypatch.setattr(fused_norm, name, run)
        return run

    def forget():
        grouped_norm._gpu_kernels.cache_clear()
        grouped_norm._warn_once.cache_clear()

    forget()
    yield lambda spoil: (kernel("normalise", spoil), kernel("differentiate", spoil))
    forget()


@pytest.fixture
def warnings(monkeypatch):
    logged = []
    monkeypatch.setattr(grouped_norm.logger, "warning", lambda text, why: logged.append(text % why))
    return logged


def chosen(dtype=torch.float32, maps=(2, 4, 4096, 64)):
    return grouped_norm._gpu_kernels(torch.device("cpu"), dtype, trial_shape(maps))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_sound_kernels_are_tried_once_and_leave_the_random_numbers_alone(dtype, install, warnings):
    calls, before = [], torch.get_rng_state()
    kernels = install(lambda name, results: calls.append((name, results[0].dtype)))
    with torch.no_grad():  # as within an autograd function
        assert chosen(dtype) == chosen(dtype, (3, 4, 2048, 512)) == kernels
    assert calls == [("normalise", dtype), ("differentiate", dtype)]
    assert torch.equal(torch.get_rng_state(), before)
    assert not warnings


@pytest.mark.parametrize("error", [0.5, torch.nan])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("result", RESULTS)
def test_one_wrong_number_in_any_result_rules_them_out(result, dtype, error, install, warnings):
    def spoil(name, results):
        if name == RESULTS[result][0]:
            wrong = results[RESULTS[result][1]]
            wrong[-1, -1, -1, -1] += error * wrong.abs().max()

    install(spoil)
    assert chosen(dtype) is None
    assert result in warnings[0]


def test_each_format_has_its_own_trial(install):
    kernels = install(lambda _, results: results[0].mul_(1 + (results[0].dtype != torch.float32)))
    assert (chosen(torch.float32), chosen(torch.bfloat16)) == (kernels, None)


def test_a_backward_kernel_that_does_not_compile_is_found_in_time(install, warnings):
    def spoil(name, results):
        if name == "differentiate":
            raise RuntimeError("ptxas failed")

    install(spoil)
    assert chosen() is chosen(maps=(2, 1, 7, 7)) is None
    assert [warning.rpartition(": ")[2] for warning in warnings] == ["ptxas failed"]
