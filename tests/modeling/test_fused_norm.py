"""The Triton kernels against the stock batch norm: interpreted on a CPU, compiled on a GPU."""

import os
import sys

import pytest
import torch
import torch.nn.functional as F

from references import assert_matches
from reidbridge.modeling.layers import grouped_norm
from reidbridge.modeling.layers.norm_trial import trial_shape
from support import ROOT, completes, start

pytest.importorskip("triton")

SHAPES = [(1, 1, 2, 1), (2, 3, 16, 5), (3, 1, 300, 70)]  # domains, groups, rows, channels
ON_GPU = [(torch.float32, 1e-4), (torch.bfloat16, 0.03)]


def check(normalise, differentiate, shape, device, dtype=torch.float32, tolerance=1e-4):
    torch.manual_seed(0)
    x, push = ((offset + torch.randn(shape, device=device)).to(dtype) for offset in (30, 0))
    weight, bias = torch.randn(2, shape[0], shape[3], device=device)
    out, grad_x = torch.empty_like(x), torch.empty_like(x)
    statistics = normalise(x, weight, bias, 1e-5, out)
    grad_bias, grad_weight = differentiate(push, x, weight, statistics, 1e-5, grad_x).sum((2, 3))

    inputs = [value.double().requires_grad_() for value in (x, weight, bias)]
    expected = torch.stack(
        [
            torch.stack([F.batch_norm(rows, None, None, *affine, True) for rows in groups])
            for groups, *affine in zip(*inputs, strict=True)
        ]
    )
    wanted = expected, *torch.autograd.grad(expected, inputs, push.double())
    for found, exact in zip((out, grad_x, grad_weight, grad_bias), wanted, strict=True):
        scale = exact.abs().max().clamp_min(1)
        assert_matches((found / scale).cpu(), (exact / scale).cpu(), tolerance)


def test_interpreted(monkeypatch):
    """In a new process, since Triton reads the switch when it is first imported."""
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    completes(start([__file__], program=[sys.executable]))


@pytest.mark.cuda
@pytest.mark.parametrize(("dtype", "tolerance"), ON_GPU)
@pytest.mark.parametrize("shape", [*SHAPES, (2, 4, 131_072, 64)])
def test_compiled(shape, dtype, tolerance):
    kernels = grouped_norm._gpu_kernels(torch.device("cuda"), dtype, trial_shape(shape))
    check(*kernels, shape, "cuda", dtype, tolerance)


if __name__ == "__main__":
    from reidbridge.modeling.layers import fused_norm

    for shape in SHAPES:
        check(fused_norm.normalise, fused_norm.differentiate, shape, "cpu")
    for dtype, _ in ON_GPU:
        kernels = grouped_norm._gpu_kernels(torch.device("cpu"), dtype, trial_shape((2, 2, 16, 1)))
        assert kernels == (fused_norm.normalise, fused_norm.differentiate)
