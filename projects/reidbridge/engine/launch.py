"""Starting one process per device, or joining the processes that torchrun has started."""

import multiprocessing
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from fastreid.utils import comm

from reidbridge.device import count_gpus, memory_advice, parse_device, use_gpu
from reidbridge.engine.interrupts import handling_stop_signals
from reidbridge.engine.step import MEMORY_REMEDY
from reidbridge.errors import Interrupted, UserError


@dataclass(frozen=True)
class Job:
    """fast-reid's launch flags."""

    processes: int = 1  # on each machine
    machines: int = 1
    machine_rank: int = 0
    url: str = "auto"


@memory_advice("training", MEMORY_REMEDY)
def launch(work: Callable[[], None], device: str, job: Job) -> None:
    """Run `work`, which must pickle, in every process of the job.

    A machine's processes take consecutive GPUs, starting at `device`.
    """
    first = parse_device(device)
    if "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        return _under_torchrun(work, first, job)
    if min(job.processes, job.machines) < 1 or not 0 <= job.machine_rank < job.machines:
        raise UserError("--num-gpus and --num-machines start at 1, and --machine-rank at 0.")
    if job.processes * job.machines == 1:
        return work()
    _require_devices(first, job.processes, "--num-gpus")
    if job.url == "auto" and job.machines > 1:
        raise UserError("Several machines need --dist-url tcp://HOST:PORT, naming machine 0.")
    return _spawn(work, first, job)


def _require_devices(first: torch.device, count: int, flag: str) -> None:
    if first.type == "cpu" or count <= (usable := count_gpus() - (first.index or 0)):
        return
    start = f", from {first} on," if first.index else ""
    lines = [f"{count} GPU(s) were asked for{start} and this machine has {count_gpus()}."]
    if count > 1:
        lines.append(f"Pass {flag} {max(1, usable)}: fewer GPUs give the same result.")
    raise UserError("\n".join([*lines, "MODEL.DEVICE cpu starts gloo processes instead."]))


def _join(first: torch.device, local_rank: int, local_size: int, **rendezvous: Any) -> None:
    """Take this process's GPU, and only then meet the others.

    fast-reid's launcher meets them first. NCCL then guesses each rank's GPU, and can hang.
    """
    if first.type == "cuda":
        gpu = use_gpu((first.index or 0) + local_rank)
        dist.init_process_group("nccl", device_id=gpu, **rendezvous)
    else:
        dist.init_process_group("gloo", **rendezvous)
    # On the same backend: outsiders split NCCL's communicator, and wait for the members to.
    comm._LOCAL_PROCESS_GROUP, _ = dist.new_subgroups(local_size)


def _under_torchrun(work: Callable[[], None], first: torch.device, job: Job) -> None:
    processes = int(os.environ["LOCAL_WORLD_SIZE"])
    machines = int(os.environ["WORLD_SIZE"]) // processes
    if job.processes not in (1, processes) or job.machines not in (1, machines):
        raise UserError(
            f"torchrun has started {processes} process(es) on each of {machines} machine(s). "
            "Leave out --num-gpus and --num-machines, which say otherwise."
        )
    _require_devices(first, processes, "--nproc-per-node")
    _join(first, int(os.environ["LOCAL_RANK"]), processes)
    work()
    dist.destroy_process_group()


def _spawn(work: Callable[[], None], first: torch.device, job: Job) -> None:
    url = _free_local_url() if job.url == "auto" else job.url
    faults = multiprocessing.get_context("spawn").SimpleQueue()
    try:
        with handling_stop_signals(_pass_signal_on):
            arguments = (work, faults, first, job, url)
            torch.multiprocessing.spawn(_process, arguments, job.processes)
    except torch.multiprocessing.ProcessExitedException as error:
        if faults.empty():
            raise UserError(
                f"Training stopped because {error}. --resume goes on from the last checkpoint."
            ) from None
    except torch.multiprocessing.ProcessRaisedException:
        if faults.empty():  # otherwise it only lost touch with the rank that refused
            raise
    if not faults.empty():
        raise faults.get()


def _pass_signal_on(number: int, frame: Any) -> None:
    for child in multiprocessing.active_children():
        child.terminate()


def _process(
    local_rank: int,
    work: Callable[[], None],
    faults: Any,
    first: torch.device,
    job: Job,
    url: str,
) -> None:
    """One rank. It hands a refusal to the parent, which shows it once and without a traceback."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, torch.get_num_threads() // job.processes))
    rank = job.machine_rank * job.processes + local_rank
    ranks = job.machines * job.processes
    try:
        with memory_advice("training", MEMORY_REMEDY):
            _join(first, local_rank, job.processes, init_method=url, world_size=ranks, rank=rank)
            work()
    except Interrupted as stop:
        faults.put(stop)
    except (UserError, OSError) as fault:
        faults.put(UserError(str(fault)))
        sys.exit(1)
    dist.destroy_process_group()


def _free_local_url() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"
