"""The small-map convolution against torch's own."""

import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from reidbridge.modeling.layers import winograd
from reidbridge.modeling.layers.convolution import SmallMapConv2d, speed_up_small_maps


@given(
    size=st.tuples(st.integers(1, 8), st.integers(1, 5)),
    stride=st.tuples(st.integers(1, 2), st.integers(1, 2)),
    bias=st.booleans(),
    layout=st.sampled_from([torch.channels_last, torch.contiguous_format]),
)
def test_values_and_gradients_are_those_of_the_stock_convolution(size, stride, bias, layout):
    torch.manual_seed(0)
    stock = nn.Conv2d(3, 4, 3, stride, 1, bias=bias).to(memory_format=layout)
    ours = copy.deepcopy(stock)
    speed_up_small_maps(ours)
    assert isinstance(ours, SmallMapConv2d)
    maps = torch.randn(2, 3, *size).to(memory_format=layout).requires_grad_()

    def through(layer):
        result = layer(maps)
        return result, *torch.autograd.grad(result.square().mean(), [maps, *layer.parameters()])

    torch.testing.assert_close(through(ours), through(stock))


@given(
    size=st.tuples(st.integers(1, 17), st.integers(1, 9)),
    count=st.integers(1, 3),
    layout=st.sampled_from([torch.channels_last, torch.contiguous_format]),
)
def test_winograds_form_gives_the_definitions_values_and_gradients(size, count, layout):
    torch.manual_seed(0)
    maps, weight = (
        torch.randn(s).to(memory_format=layout) for s in ((count, 5, *size), (4, 5, 3, 3))
    )
    given = [tensor.requires_grad_() for tensor in (maps, weight, torch.randn(4))]
    exact = F.conv2d(*(tensor.double() for tensor in given), padding=1).float()
    found, expected = (
        (result, *torch.autograd.grad(result.square().mean(), given))
        for result in (winograd.convolve(*given), exact)
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "stride", "shortened", "taken"),
    [
        ((8, 128, 8, 4), 1, False, True),
        ((8, 128, 8, 4), 2, False, False),
        ((8, 128, 8, 4), 1, True, False),
        ((1, 128, 8, 4), 1, False, False),
        ((8, 128, 16, 8), 1, False, False),
    ],
)
def test_it_serves_deep_float32_batches_only(shape, stride, shortened, taken, monkeypatch):
    calls, convolve = [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *of: calls.append(of) or convolve(*of))
    layer = nn.Conv2d(128, 128, 3, stride, 1)
    speed_up_small_maps(layer)
    with torch.autocast("cpu", torch.bfloat16, shortened):
        layer(torch.ones(shape))
    assert bool(calls) == taken


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_gives_what_it_gives_the_stock_convolution(dtype):
    torch.manual_seed(0)
    stock = nn.Conv2d(8, 4, 3, padding=1)
    ours = copy.deepcopy(stock)
    speed_up_small_maps(ours)
    maps = torch.randn(2, 8, 4, 2, dtype=dtype)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(ours(maps), stock(maps), atol=0.01, rtol=0.01)


@pytest.mark.parametrize(
    "form",
    [
        {"kernel_size": 1},
        {"padding": 0},
        {"dilation": 2},
        {"groups": 2},
        {"padding_mode": "reflect"},
    ],
)
def test_other_forms_are_left_alone(form):
    layer = nn.Conv2d(4, 4, **{"kernel_size": 3, "padding": 1} | form)
    speed_up_small_maps(layer)
    assert type(layer) is nn.Conv2d
