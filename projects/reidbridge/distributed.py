"""The collectives that make several processes compute what one would."""

import functools
import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from fastreid.utils import comm
from torch import Tensor

from reidbridge.errors import UserError

Result = TypeVar("Result")


class _AllGather(torch.autograd.Function):
    """Unlike fast-reid's GatherLayer, the backward pass sums over ranks."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        gathered = rows.new_empty(comm.get_world_size(), *rows.shape)
        dist.all_gather(list(gathered), rows.contiguous())
        return gathered

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        summed = sum_over_ranks(gradient.clone(memory_format=torch.contiguous_format))
        return summed[comm.get_rank()]


def gather_rows(rows: Tensor, parts: int = 1) -> Tensor:
    """Every rank's rows, differentiably, in the order that one process would hold them.

    `rows` is [parts * n, ...], one part after another; the result is [parts * ranks * n, ...].
    """
    if comm.get_world_size() == 1:
        return rows
    return _AllGather.apply(rows).unflatten(1, (parts, -1)).transpose(0, 1).flatten(0, 2)


def own_rows(count: int) -> slice:
    """This rank's share of `count` rows of the global batch."""
    share = count // comm.get_world_size()
    return slice(comm.get_rank() * share, (comm.get_rank() + 1) * share)


def own_turns(work: Sequence[Result]) -> Sequence[Result]:
    """This rank's pieces of `work`, dealt in turn."""
    return work[comm.get_rank() :: comm.get_world_size()]


def sum_over_ranks(tensor: Tensor) -> Tensor:
    """Sum in place."""
    if comm.get_world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


@torch.no_grad()
def agree_over_ranks(tensors: list[Tensor], on_the_first: bool = False) -> None:
    """Give many small tensors their mean or the first rank's values, with one message."""
    if comm.get_world_size() > 1 and tensors:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        if on_the_first:
            dist.broadcast(flat, 0)
        else:
            sum_over_ranks(flat).div_(comm.get_world_size())
        pieces = flat.split([tensor.numel() for tensor in tensors])
        torch._foreach_copy_([tensor.view(-1) for tensor in tensors], pieces)


def on_main(work: Callable[[], Result]) -> Result:
    """Do `work` on the main rank. Every rank gets its result, or its refusal.

    Tensors on the main rank's GPU arrive on each rank's own.
    """
    if comm.get_world_size() == 1:
        return work()
    group, message = _waiting_group(dist.group.WORLD), io.BytesIO()
    outcome: Any = None
    if comm.is_main_process():
        try:
            outcome = work()
        except (UserError, OSError) as error:
            outcome = error
        torch.save(outcome, message, pickle_protocol=pickle.HIGHEST_PROTOCOL)
    sent = comm.all_gather(message.getvalue(), group)[0]
    if not comm.is_main_process():
        outcome = torch.load(io.BytesIO(sent), _onto_own_device, weights_only=False)
    if isinstance(outcome, UserError | OSError):
        raise outcome
    return outcome


@contextmanager
def held_on_main(context: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Be in a context on the main rank. Every rank gets its refusal to be entered."""
    with ExitStack() as held:
        on_main(lambda: held.enter_context(context()))
        yield


@functools.cache
def _waiting_group(world: dist.ProcessGroup) -> Any:
    """Where ranks wait while the main one reads data or scores, which may take hours.

    By default NCCL gives up after 10 minutes and gloo after 30. A rank that dies still ends the
    wait at once, since its connections close.
    """
    return dist.new_group(backend="gloo", timeout=timedelta(days=1))


def _onto_own_device(storage: Any, location: str) -> Any:
    return storage if location == "cpu" else storage.cuda()
