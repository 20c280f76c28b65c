"""The launcher's calls, in order, against stand-ins for torch.cuda and torch.distributed."""

import errno
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from fastreid.utils import comm

from reidbridge import UserError, distributed
from reidbridge.engine.launch import Job, launch

URL = "tcp://127.0.0.1:1"


@pytest.fixture
def calls(gpus, monkeypatch):
    """Ranks run in this process, one after another."""

    def spawn(process, arguments, count):
        for local_rank in range(count):
            process(local_rank, *arguments)

    def join(backend, device_id=None, rank=None, world_size=None, init_method=None):
        gpus.append((backend, str(device_id), rank, world_size))

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(torch.multiprocessing, "spawn", spawn)
    monkeypatch.setattr(dist, "init_process_group", join)
    monkeypatch.setattr(dist, "new_subgroups", lambda size: (gpus.append(("local", size)), []))
    monkeypatch.setattr(dist, "destroy_process_group", lambda: gpus.append("leave"))
    monkeypatch.setattr(comm, "_LOCAL_PROCESS_GROUP", None)
    return gpus


@pytest.fixture
def torchrun(monkeypatch):
    for name, value in {"LOCAL_RANK": 1, "LOCAL_WORLD_SIZE": 2, "WORLD_SIZE": 4}.items():
        monkeypatch.setenv(name, str(value))


def life(gpu, rank, ranks, local_size):
    joining = ("nccl", f"cuda:{gpu}", rank, ranks)
    return [("bind", gpu), joining, ("local", local_size), "work", "leave"]


@pytest.mark.parametrize(
    ("device", "job", "gpu_of_rank"),
    [
        ("cuda", Job(4), {0: 0, 1: 1, 2: 2, 3: 3}),
        ("cuda", Job(2, 2, 1, URL), {2: 0, 3: 1}),  # where NCCL would guess GPUs 2 and 3
        ("cuda", Job(1, 2, 1, URL), {1: 0}),
        ("cuda:3", Job(1, 2, 0, URL), {0: 3}),
        ("cuda:1", Job(2), {0: 1, 1: 2}),
    ],
)
def test_each_rank_takes_its_gpu_before_it_meets_the_others(calls, device, job, gpu_of_rank):
    launch(lambda: calls.append("work"), device, job)
    sizes = job.processes * job.machines, job.processes
    assert calls == [call for rank, gpu in gpu_of_rank.items() for call in life(gpu, rank, *sizes)]


@pytest.mark.parametrize(("device", "gpu"), [("cuda", 1), ("cuda:2", 3)])
def test_so_it_does_under_torchrun(calls, torchrun, device, gpu):
    launch(lambda: calls.append("work"), device, Job())
    assert calls == life(gpu, None, None, 2)


def test_processes_on_the_cpu_leave_the_gpus_alone(calls):
    launch(lambda: None, "cpu", Job(1, 2, 1, URL))
    assert calls == [("gloo", "None", 1, 2), ("local", 1), "leave"]


@pytest.mark.parametrize(
    ("device", "count", "remedy"), [("cuda", 8, "--num-gpus 4"), ("cuda:2", 4, "--num-gpus 2")]
)
def test_more_processes_than_gpus_are_refused_before_any_starts(calls, device, count, remedy):
    with pytest.raises(UserError, match=remedy):
        launch(lambda: None, device, Job(count))
    assert not calls


def test_flags_that_contradict_torchrun_are_refused(calls, torchrun):
    with pytest.raises(UserError, match="Leave out --num-gpus"):
        launch(lambda: None, "cuda", Job(4))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), "SOLVER.IMS_PER_BATCH"),
        (dist.DistBackendError("NCCL error: Cuda failure 2 'out of memory'"), "--num-gpus"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left"),
    ],
)
def test_a_ranks_fault_is_shown_and_not_its_peers_lost_connection(
    calls, monkeypatch, fault, message
):
    def work():
        raise fault

    def spawn(process, arguments, count):
        with pytest.raises(SystemExit):
            process(1, *arguments)
        raise torch.multiprocessing.ProcessRaisedException("Connection closed by peer", 0, 0)

    monkeypatch.setattr(torch.multiprocessing, "spawn", spawn)
    with pytest.raises(UserError, match=message):
        launch(work, "cuda", Job(2))


def test_the_others_wait_patiently_for_the_main_rank_and_get_tensors_on_their_own_gpu(monkeypatch):
    def all_gather(message, group):
        assert group["backend"] == "gloo"
        assert group["timeout"] > timedelta(hours=12)
        sent.append(message)
        return sent

    def to_gpu(storage, device=None):
        moves.append(device)
        return storage

    sent, moves = [], []
    monkeypatch.setattr(distributed, "_waiting_group", distributed._waiting_group.__wrapped__)
    monkeypatch.setattr(dist, "new_group", lambda **options: options)
    monkeypatch.setattr(comm, "get_world_size", lambda: 2)
    monkeypatch.setattr(comm, "all_gather", all_gather)
    monkeypatch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
    monkeypatch.setattr(torch.UntypedStorage, "cuda", to_gpu)
    on_rank_0 = distributed.on_main(lambda: {"rows": torch.arange(3)})
    monkeypatch.setattr(comm, "get_rank", lambda: 1)
    on_rank_1 = distributed.on_main(lambda: pytest.fail("Only the main rank works."))
    assert on_rank_0["rows"].tolist() == on_rank_1["rows"].tolist() == [0, 1, 2]
    assert moves == [None]  # the current device
