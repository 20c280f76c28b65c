"""Train a model, or score one with --eval-only."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from reidbridge.cli.arguments import add_import_argument
from reidbridge.errors import UserError

if TYPE_CHECKING:
    from reidbridge.config import CfgNode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--config-file",
        action="append",
        metavar="FILE",
        help="a path, or a shipped name: configs/IDM/quickstart.yml; repeat it to add a part",
    )
    add("--resume", action="store_true", help="go on from the last checkpoint in OUTPUT_DIR")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--eval-only", action="store_true", help="score MODEL.WEIGHTS on DATASETS.TESTS")
    instead("--dry-run", action="store_true", help="estimate time, memory and disk; write nothing")
    add("--num-gpus", type=int, default=1, metavar="N", help="processes on each machine")
    add("--num-machines", type=int, default=1, metavar="N")
    add("--machine-rank", type=int, default=0, metavar="N", help="this machine's number, from 0")
    add("--dist-url", default="auto", metavar="URL", help="tcp://HOST:PORT of machine 0")
    add_import_argument(parser)
    add("opts", nargs="*", metavar="KEY VALUE", help="config overrides")


def run(args: argparse.Namespace) -> None:
    from reidbridge.cli import train_process
    from reidbridge.engine.launch import Job, launch

    cfg = _config(args)
    work = partial(train_process.run, cfg, args)
    job = Job(args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
    launch(work, cfg.MODEL.DEVICE, job)


def _config(args: argparse.Namespace) -> "CfgNode":
    from reidbridge.checkpoint.format import Checkpoint
    from reidbridge.checkpoint.sharing import with_its_run
    from reidbridge.config import load_config, with_choices
    from reidbridge.deploy.runtimes import is_onnx

    overrides = [*args.opts, *args.more_opts]
    if args.config_file:
        return load_config(args.config_file, overrides)
    weights = dict(zip(overrides[::2], overrides[1::2], strict=False)).get("MODEL.WEIGHTS")
    if not (args.eval_only and weights):
        raise UserError(
            "Pass --config-file, such as configs/IDM/quickstart.yml.\n"
            "Only --eval-only with MODEL.WEIGHTS can take the config from the checkpoint."
        )
    path = Path(weights).expanduser()
    if is_onnx(path):
        folder = path.with_name(f"{path.stem}_scores")
        return load_config("configs/Base.yml", ["OUTPUT_DIR", folder, *overrides])
    own = with_its_run(Checkpoint.load(path), path).cfg
    return with_choices(own, ["OUTPUT_DIR", path.parent, *overrides])
