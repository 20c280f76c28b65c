"""Batch norm of [domains, groups, rows, C] as Triton kernels, which take all groups at once.

A program owns a span of one group's rows in a block of channels. One kernel sums each span, and a
second adds up those sums and writes the span's result. Nothing is atomic, so results repeat.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor as Block

_TILE = tl.constexpr(64)  # rows and channels of one load, and the most spans in a group
_SHORTEST_SPAN = 256


@triton.jit
def _place() -> tuple[Block, Block]:
    """This program's group, and its [1, TILE] channels."""
    return tl.program_id(2).to(tl.int64), tl.program_id(0) * _TILE + tl.arange(0, _TILE)[None]


@triton.jit
def _tile(start: Block, rows: int, width: int, span: int) -> tuple[Block, Block]:
    """The offsets and the mask of the tile that begins `start` rows into this program's span."""
    group, channels = _place()
    lines = tl.program_id(1) * span + start + tl.arange(0, _TILE)[:, None]
    return (group * rows + lines) * width + channels, (lines < rows) & (channels < width)


@triton.jit
def _read(table: Block, line: Block, width: int) -> Block:
    """This program's channels of one line of a [lines, C] table."""
    _, channels = _place()
    return tl.load(table + line * width + channels, channels < width, 0).to(tl.float32)


@triton.jit
def _write_pair(table: Block, line: Block, lines: Block, width: int, a: Block, b: Block) -> None:
    """Store one line in each half of a [2, lines, C] table."""
    _, channels = _place()
    tl.store(table + line * width + channels, a, channels < width)
    tl.store(table + (lines + line) * width + channels, b, channels < width)


@triton.jit
def _totals(sums: Block, width: int) -> tuple[Block, Block]:
    """Add up this group's spans in [2, groups, spans, C]."""
    group, channels = _place()
    spans, lines = tl.num_programs(1), tl.arange(0, _TILE)[:, None]
    first = sums + (group * spans + lines) * width + channels
    second = first + tl.num_programs(2) * spans * width
    mask = (lines < spans) & (channels < width)
    return tl.sum(tl.load(first, mask, 0), 0)[None], tl.sum(tl.load(second, mask, 0), 0)[None]


@triton.jit
def _sum_spans(
    x: Block, grad: Block, statistics: Block, sums: Block, rows: int, width: int, span: int
) -> None:
    """Σ grad and Σ grad · (x - mean). Without `grad`, Σ d and Σ d² for d = x - its first row."""
    group, _ = _place()
    origin = _read(x, group * rows, width) if grad is None else _read(statistics, group, width)
    plain, products = tl.zeros((_TILE, _TILE), tl.float32), tl.zeros((_TILE, _TILE), tl.float32)
    for start in range(0, span, _TILE):
        offsets, mask = _tile(start, rows, width, span)
        centred = tl.where(mask, tl.load(x + offsets, mask).to(tl.float32) - origin, 0)
        factor = centred if grad is None else tl.load(grad + offsets, mask, 0).to(tl.float32)
        plain += factor
        products += factor * centred
    spans = tl.num_programs(1)
    line, lines = group * spans + tl.program_id(1), tl.num_programs(2) * spans
    _write_pair(sums, line, lines, width, tl.sum(plain, 0)[None], tl.sum(products, 0)[None])


@triton.jit
def _normalise_spans(
    x: Block,
    weight: Block,
    bias: Block,
    sums: Block,
    statistics: Block,
    out: Block,
    eps: float,
    groups_each: int,
    rows: int,
    width: int,
    span: int,
) -> None:
    group, _ = _place()
    plain, squares = _totals(sums, width)
    mean = _read(x, group * rows, width) + plain / rows
    variance = tl.maximum(squares - plain * plain / rows, 0) / rows
    if tl.program_id(1) == 0:
        _write_pair(statistics, group, tl.num_programs(2), width, mean, variance)
    scale = _read(weight, group // groups_each, width) * tl.rsqrt(variance + eps)
    shift = _read(bias, group // groups_each, width)
    for start in range(0, span, _TILE):
        offsets, mask = _tile(start, rows, width, span)
        tl.store(out + offsets, (tl.load(x + offsets, mask) - mean) * scale + shift, mask)


@triton.jit
def _differentiate_spans(
    grad: Block,
    x: Block,
    weight: Block,
    statistics: Block,
    sums: Block,
    grad_affine: Block,
    out: Block,
    eps: float,
    groups_each: int,
    rows: int,
    width: int,
    span: int,
) -> None:
    group, _ = _place()
    mean = _read(statistics, group, width)
    inverse_deviation = tl.rsqrt(_read(statistics, tl.num_programs(2) + group, width) + eps)
    grad_bias, products = _totals(sums, width)
    grad_weight = products * inverse_deviation
    if tl.program_id(1) == 0:
        _write_pair(grad_affine, group, tl.num_programs(2), width, grad_bias, grad_weight)
    scale = _read(weight, group // groups_each, width) * inverse_deviation
    shift, slope = grad_bias / rows, grad_weight * inverse_deviation / rows
    for start in range(0, span, _TILE):
        offsets, mask = _tile(start, rows, width, span)
        explained = shift + (tl.load(x + offsets, mask) - mean) * slope
        tl.store(out + offsets, (tl.load(grad + offsets, mask) - explained) * scale, mask)


def _plan(x: Tensor) -> tuple[tuple[int, ...], tuple[int, ...], Tensor, Tensor]:
    """The grid, the kernels' last three arguments, and room for the spans' sums and a result."""
    domains, groups_each, rows, width = x.shape
    tile = _TILE.value
    span = max(_SHORTEST_SPAN, -(-rows // tile**2) * tile)
    grid = -(-width // tile), -(-rows // span), domains * groups_each
    sums = x.new_empty((2, grid[2], grid[1], width), dtype=torch.float32)
    return grid, (rows, width, span), sums, sums.new_empty((2, domains, groups_each, 1, width))


def normalise(x: Tensor, weight: Tensor, bias: Tensor, eps: float, out: Tensor) -> Tensor:
    """Fill `out`, and return the means and variances, [2, domains, groups, 1, C]."""
    grid, sizes, sums, statistics = _plan(x)
    _sum_spans[grid](x, None, None, sums, *sizes)
    _normalise_spans[grid](x, weight, bias, sums, statistics, out, eps, x.shape[1], *sizes)
    return statistics


def differentiate(
    grad: Tensor, x: Tensor, weight: Tensor, statistics: Tensor, eps: float, out: Tensor
) -> Tensor:
    """Fill `out` with the gradient of x, and return each group's of bias and weight, stacked."""
    grid, sizes, sums, grad_affine = _plan(x)
    _sum_spans[grid](x, grad, statistics, sums, *sizes)
    tensors = grad, x, weight, statistics, sums, grad_affine, out
    _differentiate_spans[grid](*tensors, eps, x.shape[1], *sizes)
    return grad_affine
