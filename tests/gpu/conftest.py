import pytest
import torch


@pytest.fixture
def gpus(monkeypatch):
    """A machine with four GPUs, as far as asking goes. Returns the log of those bound."""
    calls = []
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: calls[-1][1] if calls else 0)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: calls.append(("bind", index)))
    return calls
