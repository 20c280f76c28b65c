"""How the global batch divides into halves, identities, processes and BN groups."""

import itertools
import math

from fastreid.utils import comm

from reidbridge.config import CfgNode
from reidbridge.errors import UserError, some


def group_size(cfg: CfgNode, half: int) -> int:
    """MODEL.BN.GROUP_SIZE, or the largest size below it that divides a half."""
    sizes = range(min(cfg.MODEL.BN.GROUP_SIZE, half), 0, -1)
    return next((size for size in sizes if half % size == 0), 0)


def check_batch_size(cfg: CfgNode, halves: int, instances: list[int]) -> None:
    """Refuse a batch that does not divide, naming one that does.

    `instances` lists the images per identity that the halves are drawn with.
    """
    processes, batch = comm.get_world_size(), cfg.SOLVER.IMS_PER_BATCH

    def works(batch: int, processes: int) -> bool:
        half, odd = divmod(batch, halves)
        group = group_size(cfg, half) or half // processes
        divisors = [*instances, processes * group]
        return not odd and group > 1 and all(half % divisor == 0 for divisor in divisors)

    if works(batch, processes):
        return
    if cfg.MODEL.BN.GROUP_SIZE == 1:
        raise UserError(
            "MODEL.BN.GROUP_SIZE 1 leaves no statistics to take. The papers use 16 and 32."
        )
    whole_groups = halves * processes * max(1, cfg.MODEL.BN.GROUP_SIZE)
    larger = itertools.count(whole_groups * math.ceil(batch / whole_groups), whole_groups)
    size = next(size for size in larger if works(size, processes))
    counts = [count for count in range(1, batch) if works(batch, count)]
    raise UserError(
        f"SOLVER.IMS_PER_BATCH {batch} does not divide into {'2 halves of ' * (halves == 2)}whole "
        f"identities of {instances[0]} images, and whole BN groups (MODEL.BN.GROUP_SIZE "
        f"{cfg.MODEL.BN.GROUP_SIZE}) in each of {processes} processes.\n"
        f"Use SOLVER.IMS_PER_BATCH {size}" + (f", or {some(counts)} processes." if counts else ".")
    )
