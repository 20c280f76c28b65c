"""What each process of ``reidbridge train`` does."""

import argparse
import logging

import torch
from fastreid.utils import comm

from reidbridge import parts
from reidbridge.cli.arguments import import_modules
from reidbridge.config import CfgNode
from reidbridge.device import reduced_precision
from reidbridge.engine.dry_run import dry_run
from reidbridge.engine.eval_only import score_weights
from reidbridge.logs import log_to_terminal
from reidbridge.registry import lookup

logger = logging.getLogger(__name__)


def run(cfg: CfgNode, args: argparse.Namespace) -> None:
    import_modules(args.imports)
    log_to_terminal(errors_only=not comm.is_main_process())
    trainer = lookup(parts.TRAINER_REGISTRY, cfg.TRAINER, "TRAINER")(cfg)
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    _say_where(cfg, trainer.device)
    if args.eval_only:
        score_weights(trainer)
    elif args.dry_run:
        dry_run(trainer, args.resume)
    else:
        trainer.train(args.resume)


def _say_where(cfg: CfgNode, device: torch.device) -> None:
    if device.type == "cpu" and cfg.MODEL.DEVICE != "cpu":
        logger.warning("No GPU was found, so this run uses the CPU.")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    dtype = reduced_precision(device, cfg.SOLVER.AMP.ENABLED) or torch.float32
    logger.info("Running %d process(es) on %s, in %s.", comm.get_world_size(), name, dtype)
