"""SOLVER.EMA"""

import torch

from reidbridge.engine.step import TrainingStep
from support import USL, saved, train


def test_each_epoch_ends_with_the_average_of_its_weights(tmp_path, monkeypatch):
    seen, take_step = [], TrainingStep.__call__

    def step(self, *args):
        weight = self.model.backbone.conv1.weight
        seen.append([weight.detach().clone()])
        losses = take_step(self, *args)
        seen[-1].append(weight.detach().clone())
        return losses

    monkeypatch.setattr(TrainingStep, "__call__", step)
    run = train(USL, tmp_path, {"SOLVER.EMA": 0.2, "SOLVER.WARMUP_ITERS": 0})
    average = seen[0][0]
    for number, (momentum, (before, after)) in enumerate(
        zip([1 / 10, 2 / 11, 0.2, 0.2], seen, strict=True)
    ):
        if number == 2:
            torch.testing.assert_close(before, average, atol=1e-7, rtol=0)
        average = momentum * average + (1 - momentum) * after
    torch.testing.assert_close(
        saved(run)["model"]["backbone.conv1.weight"], average, atol=1e-7, rtol=0
    )
