"""Starting one process per device: by fast-reid's launcher, over gloo, or under torchrun."""

import multiprocessing
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from fastreid.engine import launch as launch_on_gpus
from fastreid.utils import comm

from reidbridge.device import parse_device
from reidbridge.engine.interrupts import Interrupted, handling_stop_signals
from reidbridge.errors import UserError


@dataclass(frozen=True)
class Cluster:
    """fast-reid's launch flags."""

    processes: int = 1  # on each machine
    machines: int = 1
    machine_rank: int = 0
    url: str = "auto"


def launch(work: Callable[[], None], device: str, cluster: Cluster) -> None:
    """Run `work`, which must pickle, in every process of the job."""
    on_gpus = parse_device(device).type == "cuda"
    if "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        return _under_torchrun(work, on_gpus)
    if (
        min(cluster.processes, cluster.machines) < 1
        or not 0 <= cluster.machine_rank < cluster.machines
    ):
        raise UserError("--num-gpus and --num-machines start at 1, and --machine-rank at 0.")
    if cluster.processes * cluster.machines == 1:
        return work()
    if on_gpus:
        _require_gpus(cluster.processes)
    if cluster.url == "auto" and cluster.machines > 1:
        raise UserError("Several machines need --dist-url tcp://HOST:PORT, naming machine 0.")
    return _spawn(work, on_gpus, cluster)


def _require_gpus(count: int) -> None:
    if count > torch.cuda.device_count():
        raise UserError(
            f"{count} GPUs were asked for, and this machine has {torch.cuda.device_count()}.\n"
            f"Either pass --num-gpus {max(1, torch.cuda.device_count())}: fewer GPUs give the same "
            f"result.\nOr add MODEL.DEVICE cpu, which starts {count} gloo processes."
        )


def _under_torchrun(work: Callable[[], None], on_gpus: bool) -> None:
    processes = int(os.environ["LOCAL_WORLD_SIZE"])
    if on_gpus:
        _require_gpus(processes)
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if on_gpus else "gloo")
    comm._LOCAL_PROCESS_GROUP, _ = dist.new_subgroups(processes)
    work()
    dist.destroy_process_group()


def _spawn(work: Callable[[], None], on_gpus: bool, cluster: Cluster) -> None:
    url = _free_local_url() if cluster.url == "auto" else cluster.url
    faults = multiprocessing.get_context("spawn").SimpleQueue()
    try:
        with handling_stop_signals(_pass_signal_on):
            if on_gpus:
                layout = (cluster.processes, cluster.machines, cluster.machine_rank)
                launch_on_gpus(_report_faults, *layout, url, args=(work, faults))
            else:
                arguments = (work, faults, cluster, url)
                torch.multiprocessing.spawn(_gloo_process, arguments, cluster.processes)
    except torch.multiprocessing.ProcessExitedException as error:
        fault = UserError(
            f"Training stopped because {error}. --resume goes on from the last checkpoint."
        )
        raise (fault if faults.empty() else faults.get()) from None
    if not faults.empty():
        raise faults.get()


def _pass_signal_on(number: int, frame: Any) -> None:
    for child in multiprocessing.active_children():
        child.terminate()


def _gloo_process(
    local_rank: int, work: Callable[[], None], faults: Any, cluster: Cluster, url: str
) -> None:
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, torch.get_num_threads() // cluster.processes))
    rank = cluster.machine_rank * cluster.processes + local_rank
    dist.init_process_group("gloo", url, world_size=cluster.machines * cluster.processes, rank=rank)
    comm._LOCAL_PROCESS_GROUP, _ = dist.new_subgroups(cluster.processes)
    _report_faults(work, faults)


def _report_faults(work: Callable[[], None], faults: Any) -> None:
    """Hand a refusal to the parent, which shows it once and without a traceback."""
    try:
        work()
    except Interrupted as stop:
        faults.put(stop)
    except UserError as fault:
        faults.put(UserError(str(fault)))
        sys.exit(1)
    dist.destroy_process_group()


def _free_local_url() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"
