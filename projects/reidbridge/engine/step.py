"""The one training step of every recipe. After a site's first, none waits for the device."""

import inspect
import re
from typing import Any

import torch
from fastreid.utils import comm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from reidbridge.config import CfgNode
from reidbridge.device import autocast, memory_advice, reduced_precision
from reidbridge.distributed import agree_over_ranks
from reidbridge.engine.averaging import MovingAverage
from reidbridge.engine.solver import build_optimizer
from reidbridge.modeling.interface import Batch, ReIDModel
from reidbridge.modeling.layers.norm import running_statistics
from reidbridge.modeling.losses.base import STATISTIC

_SYNC_BUFFERS = (
    "forward_sync_buffers"
    if "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    else "broadcast_buffers"
)
MEMORY_REMEDY = (
    "Share each batch among more GPUs with --num-gpus, which gives the same result, or set "
    "SOLVER.AMP.ENABLED True, or lower SOLVER.IMS_PER_BATCH."
)


class TrainingStep:
    """Lives for one site, during which no parameter changes its shape."""

    def __init__(self, cfg: CfgNode, model: ReIDModel) -> None:
        self.model, self.options = model, cfg.SOLVER
        self.frozen_layers = cfg.MODEL.FREEZE_LAYERS if cfg.SOLVER.FREEZE_ITERS else []
        self.device = model.working.device
        self.dtype = reduced_precision(self.device, cfg.SOLVER.AMP.ENABLED)
        self.optimizer = build_optimizer(cfg.SOLVER, model.learners())
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.average = MovingAverage(model.working, cfg.SOLVER.EMA) if cfg.SOLVER.EMA else None
        self.forward: nn.Module = model
        if comm.get_world_size() > 1:
            own_buffers: dict[str, Any] = {_SYNC_BUFFERS: False}  # they are averaged instead
            self.forward = DistributedDataParallel(model, static_graph=True, **own_buffers)

    @memory_advice("training", MEMORY_REMEDY)
    def __call__(self, batch: Batch, rate: float, steps_done: int) -> dict[str, Tensor]:
        """Update the model. Returns its losses and statistics, and their "total_loss"."""
        frozen = self._freeze(steps_done < self.options.FREEZE_ITERS)
        with autocast(self.device, self.dtype):
            values = self.forward(batch)
        total = torch.stack(
            [v for name, v in values.items() if not name.startswith(STATISTIC)]
        ).sum()
        self.optimizer.zero_grad()
        self.scaler.scale(total).backward()
        for parameter in frozen:
            parameter.grad = None
        if self.options.CLIP_GRADIENTS.ENABLED:
            self._clip(self.options.CLIP_GRADIENTS)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["rate_factor"]
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if comm.get_world_size() > 1:
            agree_over_ranks(running_statistics(self.model), self.model.working.first_group)
        self.model.after_step()
        if self.average:
            self.average.update(steps_done)
        return {name: value.detach() for name, value in {**values, "total_loss": total}.items()}

    def end_epoch(self) -> None:
        if self.average:
            self.average.replace_weights()

    def _freeze(self, frozen: bool) -> list[nn.Parameter]:
        """As in fast-reid, MODEL.FREEZE_LAYERS keep their weights and statistics at first."""
        parameters = []
        for pattern in self.frozen_layers:
            for learner in self.model.learners():
                for name, module in learner.named_modules():
                    if re.match(pattern, name):
                        module.train(not frozen)
                        parameters += module.parameters(recurse=False)
        return parameters if frozen else []

    def _clip(self, options: CfgNode) -> None:
        """Tensor by tensor, as in fast-reid."""
        self.scaler.unscale_(self.optimizer)
        for parameter in self.model.parameters():
            if parameter.grad is not None and options.CLIP_TYPE == "value":
                nn.utils.clip_grad_value_(parameter, options.CLIP_VALUE)
            elif parameter.grad is not None:
                nn.utils.clip_grad_norm_(parameter, options.CLIP_VALUE, options.NORM_TYPE)

    def state_dict(self) -> dict[str, Any]:
        """Moments by parameter name, so that they survive a change of groups or of keys."""
        moments = {
            name: {key: value.cpu() for key, value in self.optimizer.state[parameter].items()}
            for name, parameter in self.model.named_parameters()
            if parameter in self.optimizer.state
        }
        state = {"optimizer": moments, "scaler": self.scaler.state_dict()}
        if self.average:
            state["average"] = {name: value.cpu() for name, value in self.average.state.items()}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, moments in state["optimizer"].items():
            parameter = self.model.get_parameter(name)
            # The fused kernels need each moment in its parameter's memory format.
            self.optimizer.state[parameter] = {
                key: value.to(self.device)
                if key == "step"
                else torch.empty_like(parameter).copy_(value)
                for key, value in moments.items()
            }
        if self.average:
            self.average.load(state["average"])
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
