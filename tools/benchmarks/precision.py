"""Whole training steps under SOLVER.AMP.ENABLED against float32, in turns within one run."""

from statistics import median

import torch
from common import DEVICE, clock
from rounds import STEPS_PER_ROUND, WARM_UP, brief_trainer, for_each_config, round_ended

from reidbridge.device import reduced_precision

# isort: split
from fastreid.engine import HookBase


class InTurns(HookBase):
    """Times each round at the last site, and changes the number format for the next."""

    def __init__(self, reduced: torch.dtype | None) -> None:
        self.formats, self.times, self.last = (reduced, None), [], clock()

    def after_step(self) -> None:
        if round_ended(self.trainer):
            started, self.last = self.last, clock()
            self.times.append((self.last - started) / STEPS_PER_ROUND)
            self.trainer.step.dtype = self.formats[len(self.times) % 2]


def compare(config: str, rounds: int, overrides: list[str]) -> None:
    dtype = reduced_precision(DEVICE, enabled=True)
    timer, settings = InTurns(dtype), [*overrides, "SOLVER.AMP.ENABLED", "True"]
    with brief_trainer(config, WARM_UP + 2 * rounds, settings) as trainer:
        trainer.register_hooks([timer])
        trainer.train()
    reduced, full = (median(timer.times[turn::2][WARM_UP:]) for turn in range(2))
    times = f"{dtype or torch.float32} {1000 * reduced:.1f} ms, float32 {1000 * full:.1f} ms"
    print(f"{config}: {times}, {full / reduced:.2f} times as fast")


if __name__ == "__main__":
    for_each_config(compare, __doc__)
