"""What each process of ``reidbridge train`` does."""

import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from fastreid.utils import comm

from reidbridge.config import CfgNode
from reidbridge.device import reduced_precision
from reidbridge.distributed import on_main
from reidbridge.engine.evaluator import Evaluator, write_results
from reidbridge.engine.logs import log_to_file, log_to_terminal
from reidbridge.engine.run_folder import RunFolder
from reidbridge.engine.trainer import SiteTrainer
from reidbridge.engine.weights import load_configured_weights, without_pretraining
from reidbridge.errors import UserError
from reidbridge.files import write_bytes
from reidbridge.registry import TRAINER_REGISTRY, lookup

logger = logging.getLogger(__name__)


def import_modules(names: Sequence[str]) -> None:
    """Import users' modules, by name from the working folder or by the path of a .py file."""
    for name in names:
        path = Path(name).absolute()
        folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path.cwd(), name)
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise UserError(
                f"--import {name}: {error}. Give a module's name, or the path of a .py file."
            ) from error


def run(cfg: CfgNode, imports: Sequence[str], resume: bool, eval_only: bool) -> None:
    import_modules(imports)
    log_to_terminal()
    trainer = lookup(TRAINER_REGISTRY, cfg.TRAINER, "TRAINER")(cfg)
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    _say_where(cfg, trainer.device)
    if eval_only:
        _evaluate(trainer)
    else:
        trainer.train(resume)


def _say_where(cfg: CfgNode, device: torch.device) -> None:
    if device.type == "cpu" and cfg.MODEL.DEVICE != "cpu":
        logger.warning("No GPU was found, so this run uses the CPU.")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    dtype = reduced_precision(device, cfg.SOLVER.AMP.ENABLED) or torch.float32
    logger.info("Running %d process(es) on %s, in %s.", comm.get_world_size(), name, dtype)


def _evaluate(trainer: SiteTrainer) -> None:
    cfg, folder = trainer.cfg, trainer.folder
    if not cfg.MODEL.WEIGHTS:
        raise UserError("--eval-only needs weights. Add MODEL.WEIGHTS path/to/model_final.pth.")
    model = trainer.build_model(without_pretraining(cfg))
    if checkpoint := load_configured_weights(model, cfg, for_scoring=True):
        trainer.progress = checkpoint.progress  # which knows a stream's earlier test sets
    model.to(trainer.device, memory_format=torch.channels_last)
    if not (tests := trainer.read_tests()):
        raise UserError("--eval-only has nothing to score. Name a test set in DATASETS.TESTS.")

    if on_main(lambda: trainer.folder.metrics.exists() or trainer.folder.latest()):
        folder = RunFolder(folder.path / "eval")  # leave the run's own files as they are
    on_main(lambda: write_bytes(folder.config, cfg.dump().encode()))
    with log_to_file(folder.log):
        write_results(folder, {"datasets": Evaluator(cfg, trainer.extract, folder)(model, tests)})
        logger.info("The scores are in %s.", folder.results)
