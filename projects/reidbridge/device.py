"""Which device a process computes on, in which number format, and what to say when it cannot."""

import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from fastreid.utils import comm

from reidbridge.errors import UserError, check_device_name

_NO_GPU = re.compile("no NVIDIA driver|No (CUDA|HIP) GPUs|not compiled with CUDA|stub library")
# torch's allocator raises OutOfMemoryError; CUDA, cuBLAS, cuDNN and NCCL only say so.
_NO_MEMORY = re.compile("out of memory|_ALLOC(ATION)?_FAILED")
_OR_THE_CPU = "To use the CPU instead, set MODEL.DEVICE (or --device) to cpu."


def parse_device(name: str) -> torch.device:
    check_device_name(name)
    return torch.device(name)


def choose_device(name: str) -> torch.device:
    """This process's device. On a machine without a GPU, "cuda" means the CPU."""
    device = parse_device(name)
    if device.type == "cpu" or not (gpus := count_gpus()):
        return torch.device("cpu")
    if device.index is not None and device.index >= gpus:
        raise UserError(f"There is no {name}: this machine has {gpus} GPUs.")
    launched = comm.get_world_size() > 1  # and so already given a GPU of its own
    with _refusing_faults():
        device = use_gpu(
            torch.cuda.current_device() if device.index is None or launched else device.index
        )
        torch.ones(1, device=device)  # the first kernel: this build may have none for this GPU
    return device


def use_gpu(index: int) -> torch.device:
    """Make a GPU the one on which this process's kernels and collectives run."""
    with _refusing_faults():
        torch.cuda.set_device(index)
    return torch.device("cuda", index)


@contextmanager
def _refusing_faults() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise _unusable(error) from None


def count_gpus() -> int:
    """Refuses a GPU whose driver does not start, which torch would only report as unavailable."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return 0
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "CUDA initialization")
            if torch.cuda.is_available():
                return torch.cuda.device_count()
        torch.cuda.init()  # torch warns only once in a process, but this raises every time
    except (AssertionError, RuntimeError, UserWarning) as error:
        if not _NO_GPU.search(str(error)) or torch.cuda.device_count():
            raise _unusable(error) from None
    return 0


def _unusable(error: Exception) -> UserError:
    reason = re.split(r"\n|\. Please | \(Triggered", str(error))[0].rstrip(".")
    remedy = (
        "Other programs fill its memory: stop them, or choose another GPU, such as cuda:1."
        if is_out_of_memory(error)
        else "Update the NVIDIA driver, or install a torch that is built for this driver and GPU "
        "(nvidia-smi names both, and the newest CUDA that the driver runs)."
    )
    return UserError(
        f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot use this "
        f"machine's GPU: {reason}.\n{remedy}\n{_OR_THE_CPU}"
    )


def is_out_of_memory(error: Exception) -> bool:
    """Whether a GPU's memory ran out."""
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error)))
    )


@contextmanager
def memory_advice(doing: str, remedy: str) -> Iterator[None]:
    """Turn running out of GPU memory into a refusal. The innermost advice is the one given."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            f"The GPU ran out of memory while {doing}.\n{remedy}\n"
            "nvidia-smi shows whether other programs hold some of it."
        ) from error


def reduced_precision(device: torch.device, enabled: bool) -> torch.dtype | None:
    """The format that SOLVER.AMP.ENABLED means on a device.

    None means float32, as on a CPU that would only emulate bfloat16, and slowly.
    """
    if not enabled:
        return None
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def autocast(device: torch.device, dtype: torch.dtype | None) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype is not None)


class _ExactFloat32:
    """torch's settings are the whole process's, so the last thread to leave restores them."""

    def __init__(self) -> None:
        self.lock, self.users, self.restore = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Keep float32 convolutions and products from rounding to TF32, as cuDNN's do unasked."""
        with self.lock:
            if not self.users:
                self._switch_off_tf32()
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.restore.close()

    def _switch_off_tf32(self) -> None:
        """Through both of torch's interfaces: it refuses to read the older where they disagree."""
        backends: Any = torch.backends
        cudnn, onednn = backends.cudnn, backends.mkldnn
        operations = (cudnn.conv, cudnn.rnn, backends.cuda.matmul, onednn.conv, onednn.matmul)
        for operation in operations:
            self.restore.callback(_restore_precision, operation, operation.fp32_precision)
            operation.fp32_precision = "ieee"
        try:
            allowed = cudnn.allow_tf32
        except RuntimeError:  # it disagrees with "ieee"
            allowed = True
        self.restore.callback(setattr, cudnn, "allow_tf32", allowed)
        products = torch.get_float32_matmul_precision()
        self.restore.callback(torch.set_float32_matmul_precision, products)
        cudnn.allow_tf32 = False
        torch.set_float32_matmul_precision("highest")
        for operation in operations:  # the older interface has reset some to inherit
            operation.fp32_precision = "ieee"


def _restore_precision(operation: Any, precision: str) -> None:
    """A setting that was inherited from its backend goes on being inherited."""
    for setting in ("none", precision):
        if operation.fp32_precision != precision:
            operation.fp32_precision = setting


exact_float32 = _ExactFloat32()
