"""A GPU that cannot be used, or that runs out of memory, with the words of the real errors."""

import warnings

import pytest
import torch

from reidbridge import Embedder, UserError
from reidbridge.deploy.runtimes import checkpoint
from reidbridge.device import choose_device, memory_advice
from reidbridge.evaluation import scoring
from reidbridge.modeling.baseline import PairedBaseline
from support import IDM, arguments, invoke, refusal, refuses

TOO_OLD = (
    "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU "
    "driver by downloading and installing a new version"
)
MISMATCH = (
    "Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions before calling "
    "NumCudaDevices() that might have already set an error? Error 803: system has unsupported "
    "display driver / cuda driver combination"
)
NO_DRIVER = "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU"
NO_MEMORY = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


def raising(error):
    def function(*_, **__):
        raise error

    return function


@pytest.fixture
def machine(monkeypatch):
    """`listed` is the count of NVML, which needs no working CUDA."""

    def without_cuda(error, listed=0):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: listed)
        monkeypatch.setattr(torch.cuda, "init", raising(error))

    return without_cuda


def test_every_entry_refuses_an_old_driver(idm_run, site, tmp_path, machine):
    machine(RuntimeError(TOO_OLD), listed=4)
    out, images = tmp_path / "out", site / "query"
    with pytest.raises(UserError) as from_python:
        Embedder(idm_run)
    for message in (
        str(from_python.value),
        refusal(IDM, out, {"MODEL.DEVICE": "cuda"}),
        refusal(IDM, out, {"MODEL.DEVICE": "cuda"}, "--num-gpus", 4),
        refuses("embed", idm_run, images, "-o", tmp_path / "rows.npz"),
        refuses("search", idm_run, "--gallery", images, "--query", images),
    ):
        assert "too old (found version 12020)" in message
        assert "Update the NVIDIA driver" in message
    assert not out.exists()
    assert Embedder(idm_run, device="cpu").model_id


@pytest.mark.parametrize(("reason", "listed"), [(TOO_OLD, 0), (MISMATCH, 0), (NO_DRIVER, 1)])
def test_any_driver_that_does_not_start_is_refused(machine, reason, listed):
    machine(RuntimeError(reason), listed)
    with pytest.raises(UserError, match="Update the NVIDIA driver"):
        choose_device("cuda")


def test_torchs_warning_becomes_the_refusal(machine, monkeypatch, recwarn):
    machine(RuntimeError(TOO_OLD))
    warning = f"CUDA initialization: {TOO_OLD}"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn(warning, stacklevel=1))
    with pytest.raises(UserError, match="found version 12020"):
        choose_device("cuda")
    assert not recwarn


@pytest.mark.parametrize(
    "absence",
    [
        RuntimeError(NO_DRIVER),
        RuntimeError("No CUDA GPUs are available"),
        RuntimeError("Error 34: CUDA driver is a stub library"),
        AssertionError("Torch not compiled with CUDA enabled"),
    ],
)
def test_a_machine_without_a_gpu_uses_the_cpu(machine, absence):
    machine(absence)
    assert choose_device("cuda") == torch.device("cpu")


def test_so_does_one_whose_gpus_are_hidden(machine, monkeypatch):
    machine(RuntimeError(TOO_OLD))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device("cuda") == torch.device("cpu")


@pytest.mark.parametrize(
    ("reason", "remedy"),
    [
        ("no kernel image is available for execution on the device", "built for this driver"),
        ("out of memory", "Other programs"),
    ],
)
def test_a_gpu_that_runs_no_kernel_is_refused(gpus, monkeypatch, reason, remedy):
    error = RuntimeError(f"CUDA error: {reason}\nFor debugging consider CUDA_LAUNCH_BLOCKING=1")
    monkeypatch.setattr(torch, "ones", raising(error))
    with pytest.raises(UserError, match=f"{reason}.\n.*{remedy}"):
        choose_device("cuda")


def test_a_named_gpu_is_bound_if_it_exists(gpus, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda _, device: gpus.append(("kernel", device.index)))
    assert choose_device("cuda:2") == torch.device("cuda:2")
    assert gpus == [("bind", 2), ("kernel", 2)]
    with pytest.raises(UserError, match="has 4 GPUs"):
        choose_device("cuda:4")


@pytest.mark.parametrize(
    ("owner", "name", "remedy"),
    [
        (PairedBaseline, "outputs", "lower SOLVER.IMS_PER_BATCH"),
        (PairedBaseline, "start_site", "lower SOLVER.IMS_PER_BATCH"),
        (PairedBaseline, "forward", "Lower TEST.IMS_PER_BATCH"),
        (scoring, "ranking_metrics", "--eval-only and MODEL.DEVICE cpu"),
    ],
)
def test_a_run_out_of_memory_names_the_key_for_that_stage(
    owner, name, remedy, tmp_path, monkeypatch
):
    monkeypatch.setattr(owner, name, raising(NO_MEMORY))
    code, output = invoke(*arguments(IDM, tmp_path, {"SOLVER.MAX_EPOCH": 1}))
    assert code == 1
    assert remedy in output.partition("error: The GPU ran out of memory")[2]


def test_embedding_out_of_memory(idm_run, site, monkeypatch):
    monkeypatch.setattr(checkpoint.Network, "forward", raising(NO_MEMORY))
    words = "search", idm_run, "--gallery", site / "query", "--query", site / "query"
    assert "Lower --batch-size" in refuses(*words)


def test_other_errors_are_not_blamed_on_memory():
    with pytest.raises(RuntimeError, match="illegal memory access"), memory_advice("training", ""):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
