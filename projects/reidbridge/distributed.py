"""The collectives that make several processes compute what one would."""

from collections.abc import Callable, Sequence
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
def average_over_ranks(tensors: list[Tensor]) -> None:
    """Average many small tensors in place, with one message."""
    if comm.get_world_size() > 1 and tensors:
        flat = sum_over_ranks(torch.cat([tensor.flatten() for tensor in tensors]))
        pieces = flat.div_(comm.get_world_size()).split([tensor.numel() for tensor in tensors])
        torch._foreach_copy_([tensor.view(-1) for tensor in tensors], pieces)


def on_main(work: Callable[[], Result]) -> Result:
    """Do `work` on the main rank. Every rank gets its result, or its refusal."""
    outcome: Any = None
    if comm.is_main_process():
        try:
            outcome = work()
        except UserError as error:
            outcome = error
    outcome = comm.all_gather(outcome)[0]
    if isinstance(outcome, UserError):
        raise outcome
    return outcome
