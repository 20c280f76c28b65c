"""The narrow-map convolution against torch's own."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from reidbridge.modeling.layers.convolution import NarrowMapConv2d, speed_up_narrow_maps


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
    speed_up_narrow_maps(ours)
    assert isinstance(ours, NarrowMapConv2d)
    maps = torch.randn(2, 3, *size).to(memory_format=layout).requires_grad_()

    def through(layer):
        result = layer(maps)
        return result, *torch.autograd.grad(result.square().mean(), [maps, *layer.parameters()])

    torch.testing.assert_close(through(ours), through(stock))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_gives_what_it_gives_the_stock_convolution(dtype):
    torch.manual_seed(0)
    stock = nn.Conv2d(8, 4, 3, padding=1)
    ours = copy.deepcopy(stock)
    speed_up_narrow_maps(ours)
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
    speed_up_narrow_maps(layer)
    assert type(layer) is nn.Conv2d
