"""Scoring MODEL.WEIGHTS without training."""

import logging

import torch
from fastreid.utils import comm

from reidbridge.checkpoint.format import Progress
from reidbridge.checkpoint.run_folder import write_record
from reidbridge.checkpoint.sharing import with_its_run
from reidbridge.checkpoint.weights import Weights, with_stem_pool, without_pretraining
from reidbridge.data.readers.catalog import naming_all_missing
from reidbridge.distributed import on_main
from reidbridge.engine.trainer import SiteTrainer
from reidbridge.errors import UserError
from reidbridge.evaluation.evaluator import Evaluator, protocol
from reidbridge.logs import log_to_file

logger = logging.getLogger(__name__)


def score_weights(trainer: SiteTrainer) -> None:
    if not trainer.cfg.MODEL.WEIGHTS:
        raise UserError("--eval-only needs weights. Add MODEL.WEIGHTS path/to/model_final.pth.")
    weights = Weights(trainer.cfg.MODEL.WEIGHTS)
    cfg = with_stem_pool(trainer.cfg, weights.stem_pool)
    model = trainer.build_model(without_pretraining(cfg))
    weights.load_into(model, cfg, for_scoring=True)
    model.to(trainer.device).to(memory_format=torch.channels_last)

    run = weights.ours and with_its_run(weights.ours, weights.path)  # knows a stream's test sets
    plan = trainer.plan_type(cfg, run.progress if run and run.resumable else Progress())
    with naming_all_missing((name, "query") for name in cfg.DATASETS.TESTS):
        plan.read_tests()
    if not plan.tests:
        raise UserError("--eval-only has nothing to score. Name a test set in DATASETS.TESTS.")

    folder = on_main(lambda: trainer.folder.for_scores(cfg))
    on_main(lambda: folder.write_config(cfg))
    with log_to_file(folder.log if comm.is_main_process() else None):
        scores = Evaluator(cfg, trainer.extract, folder)(model, list(plan.tests.values()))
        protocols = {name: protocol(test, cfg.TEST) for name, test in plan.tests.items()}
        on_main(lambda: write_record(folder.results, {"datasets": scores, "protocols": protocols}))
        logger.info("The scores are in %s.", folder.results)
