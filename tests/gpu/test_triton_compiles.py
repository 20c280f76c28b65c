"""Triton's compiler and its ptxas need no GPU, only a driver that names one."""

import pytest
import torch

triton = pytest.importorskip("triton")

KERNELS = ["_sum_spans", "_normalise_spans", "_sum_spans", "_differentiate_spans"]


class H100:
    def get_current_target(self):
        return triton.backends.compiler.GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return "stand-in"  # the key of Triton's cache, which no real device shares

    def get_current_stream(self, device):
        return 0


@pytest.mark.parametrize(("dtype", "groups_each"), [(torch.bfloat16, 4), (torch.float32, 1)])
def test_every_kernel_compiles_for_sm_90(dtype, groups_each, monkeypatch, tmp_path):
    from reidbridge.modeling.layers import fused_norm

    def compile_only(kernel, *args, grid, warmup):
        compiled.append(run(kernel, *args, grid=grid, warmup=True))

    compiled, run = [], triton.JITFunction.run
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", H100())
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    x, weight = torch.zeros(2, groups_each, 512, 64, dtype=dtype), torch.zeros(2, 64)
    statistics = fused_norm.normalise(x, weight, weight, 1e-5, x)
    fused_norm.differentiate(x, x, weight, statistics, 1e-5, x)

    assert [kernel.name for kernel in compiled] == KERNELS
    assert all(".target sm_90" in kernel.asm["ptx"] for kernel in compiled)
    assert all(kernel.asm["cubin"].startswith(b"\x7fELF") for kernel in compiled)
