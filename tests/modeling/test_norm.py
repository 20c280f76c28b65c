import copy

import pytest
import torch
from torch import nn

from references import assert_matches
from reidbridge.modeling.layers.norm import DomainNorm


@pytest.mark.parametrize("shape", [(5,), (5, 3, 2)])
@pytest.mark.parametrize(("domains", "group"), [(1, 0), (1, 4), (2, 0), (2, 4), (3, 4)])
def test_it_equals_a_stock_norm_on_each_group_of_each_domain(shape, domains, group):
    torch.manual_seed(0)
    stock = (nn.BatchNorm1d if len(shape) == 1 else nn.BatchNorm2d)(5)
    norm = DomainNorm(stock, domains, group)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    x = (3 + torch.randn(8 * domains, *shape)).requires_grad_()

    expected, means, variances = [], [], []
    for domain, part in enumerate(x.chunk(domains)):
        copies = [copy.deepcopy(stock) for _ in part.split(group or 8)]
        weights = {"weight": norm.weight[domain], "bias": norm.bias[domain]}
        for one, rows in zip(copies, part.split(group or 8), strict=True):
            expected.append(torch.func.functional_call(one, weights, rows))
        means.append(torch.stack([one.running_mean for one in copies]).mean(0))
        variances.append(torch.stack([one.running_var for one in copies]).mean(0))

    found, expected, push = norm(x), torch.cat(expected), torch.randn_like(x)
    assert_matches(found, expected)
    assert_matches(norm.running_mean, torch.stack(means))
    assert_matches(norm.running_var, torch.stack(variances))
    inputs = (x, norm.weight, norm.bias)
    gradients = (torch.autograd.grad(output, inputs, push) for output in (found, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert_matches(ours, theirs)


def test_evaluation_and_folding_use_the_current_domain():
    norm = DomainNorm(nn.BatchNorm2d(2), domains=3, group_size=0).eval()
    norm.running_mean += torch.tensor([[10.0], [1.0], [20.0]])
    x = torch.ones(4, 2, 1, 1)
    assert_matches(norm(x), torch.zeros_like(x))
    assert type(norm.folded()) is nn.BatchNorm2d
    assert_matches(norm.folded()(x), torch.zeros_like(x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_reduced_precision_keeps_the_format_and_float32_statistics(dtype):
    torch.manual_seed(0)
    x = (400 * torch.randn(8, 4, 6, 6)).to(dtype, memory_format=torch.channels_last)
    exact, reduced = (DomainNorm(nn.BatchNorm2d(4), 2, 2) for _ in range(2))
    found = reduced(x)
    assert found.dtype == dtype
    assert found.is_contiguous(memory_format=torch.channels_last)
    assert_matches(found, exact(x.float()), 0.05)
    torch.testing.assert_close(reduced.running_var, exact.running_var, rtol=0.01, atol=0)
