"""The number format that SOLVER.AMP.ENABLED means on each device."""

import torch


def reduced_precision(device: torch.device, enabled: bool) -> torch.dtype | None:
    """None means float32, as on a CPU that would only emulate bfloat16, and slowly."""
    if not enabled:
        return None
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def autocast(device: torch.device, dtype: torch.dtype | None) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype is not None)
