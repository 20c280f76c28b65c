"""Scoring MODEL.WEIGHTS without training."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from fastreid.utils import comm

from reidbridge.checkpoint.format import Progress
from reidbridge.checkpoint.run_folder import write_record
from reidbridge.checkpoint.sharing import with_its_run
from reidbridge.checkpoint.weights import Weights, without_pretraining
from reidbridge.config import CfgNode, with_overrides
from reidbridge.data.readers.catalog import naming_all_missing
from reidbridge.data.scoring_set import ScoringSet
from reidbridge.deploy.embedder import Embedder
from reidbridge.deploy.runtimes import is_onnx
from reidbridge.distributed import on_main
from reidbridge.engine.trainer import SiteTrainer
from reidbridge.errors import UserError
from reidbridge.evaluation.evaluator import Evaluator, protocol
from reidbridge.logs import log_to_file

logger = logging.getLogger(__name__)


def score_weights(trainer: SiteTrainer) -> None:
    if not trainer.cfg.MODEL.WEIGHTS:
        raise UserError("--eval-only needs weights. Add MODEL.WEIGHTS path/to/model_final.pth.")
    path = Path(trainer.cfg.MODEL.WEIGHTS).expanduser()
    cfg, evaluator, progress = (_of_onnx if is_onnx(path) else _of_checkpoint)(trainer, path)
    plan = trainer.plan_type(cfg, progress)
    listings = (progress.source, progress.crops, *(record.crops for record in progress.history))
    learnt = {crop.digest for listing in listings for crop in listing}
    with naming_all_missing((name, "query") for name in cfg.DATASETS.TESTS):
        plan.read_tests()
    if not plan.tests:
        raise UserError("--eval-only has nothing to score. Name a test set in DATASETS.TESTS.")

    for test in plan.tests.values():
        _check_unseen(test, learnt)

    evaluator.folder = folder = on_main(lambda: trainer.folder.for_scores(cfg))
    on_main(lambda: folder.write_config(cfg))
    with log_to_file(folder.log if comm.is_main_process() else None):
        scores = evaluator(list(plan.tests.values()))
        protocols = {name: protocol(test, cfg.TEST) for name, test in plan.tests.items()}
        on_main(lambda: write_record(folder.results, {"datasets": scores, "protocols": protocols}))
        logger.info("The scores are in %s.", folder.results)


def _check_unseen(test: ScoringSet, learnt: set[str]) -> None:
    if seen := {crop.path for crop in (*test.query, *test.gallery) if crop.digest in learnt}:
        raise UserError(
            f"The model was trained on {len(seen):,} test images of {test.name}, such as "
            f"{min(seen)}.\nIts score there would be too high. Test on other images."
        )


def _of_checkpoint(trainer: SiteTrainer, path: Path) -> tuple[CfgNode, Evaluator, Progress]:
    weights = Weights(path)
    cfg = weights.fitting(trainer.cfg)
    model = trainer.build_model(without_pretraining(cfg))
    weights.load_into(model, cfg, for_scoring=True)
    model.to(trainer.device).to(memory_format=torch.channels_last)
    run = weights.ours and with_its_run(weights.ours, path)  # knows a stream's test sets
    progress = run.progress if run and run.resumable else Progress()
    return cfg, trainer.evaluator(model, run.guide if run else None), progress


def _of_onnx(trainer: SiteTrainer, path: Path) -> tuple[CfgNode, Evaluator, Progress]:
    """The file says how it is fed, so only the config's test sets and metrics count."""
    cfg = with_overrides(trainer.cfg, ["TEST.FLIP.ENABLED", False])
    embedder = Embedder(path, device=str(trainer.device), batch_size=cfg.TEST.IMS_PER_BATCH)

    def embed(paths: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(on_main(lambda: embedder(paths))).to(trainer.device)

    return cfg, Evaluator(cfg, embed), Progress()
