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
from reidbridge.checkpoint.format import Progress
from reidbridge.evaluation.evaluator import Evaluator
from reidbridge.logs import log_to_file, log_to_terminal
from reidbridge.checkpoint.run_folder import write_record
from reidbridge.checkpoint.sharing import with_its_run
from reidbridge.engine.trainer import SiteTrainer
from reidbridge.checkpoint.weights import Weights, with_stem_pool, without_pretraining
from reidbridge.errors import UserError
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
    if not trainer.cfg.MODEL.WEIGHTS:
        raise UserError("--eval-only needs weights. Add MODEL.WEIGHTS path/to/model_final.pth.")
    weights = Weights(trainer.cfg.MODEL.WEIGHTS)
    cfg = with_stem_pool(trainer.cfg, weights.stem_pool)
    model = trainer.build_model(without_pretraining(cfg))
    weights.load_into(model, cfg, for_scoring=True)
    model.to(trainer.device, memory_format=torch.channels_last)

    run = weights.ours and with_its_run(weights.ours, weights.path)  # knows a stream's test sets
    plan = trainer.plan_type(cfg, run.progress if run and run.resumable else Progress())
    plan.read_tests()
    if not plan.tests:
        raise UserError("--eval-only has nothing to score. Name a test set in DATASETS.TESTS.")

    folder = on_main(lambda: trainer.folder.for_scores(cfg))
    on_main(lambda: folder.write_config(cfg))
    with log_to_file(folder.log):
        scores = Evaluator(cfg, trainer.extract, folder)(model, list(plan.tests.values()))
        on_main(lambda: write_record(folder.results, {"datasets": scores}))
        logger.info("The scores are in %s.", folder.results)
