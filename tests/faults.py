"""For --import: makes the run that loads it fail as FAULT=KIND:NUMBER says.

Signals go to the run's own process group only, which `support.start` creates for it.
"""

import itertools
import os
import random
import signal
import threading
import time

from fastreid.utils import comm
from torch.utils.data import get_worker_info

from reidbridge.data import loader
from reidbridge.engine.step import TrainingStep
from reidbridge.engine.trainer import SiteTrainer

KIND, NUMBER = os.environ["FAULT"].split(":")


def at_nth_call(owner, name, fault, counts=lambda *args: True):
    original, calls = getattr(owner, name), itertools.count(1)

    def wrapper(*args, **kwargs):
        if counts(*args) and next(calls) == int(NUMBER):
            fault(*args)
        return original(*args, **kwargs)

    setattr(owner, name, wrapper)


def signal_the_run(number):
    return lambda *_: os.killpg(0, number) if comm.is_main_process() else time.sleep(0.2)


kill_the_run = signal_the_run(signal.SIGKILL)


def kill_within_a_step(*_):
    threading.Timer(random.Random(NUMBER).uniform(0, 0.02), kill_the_run).start()


def kill_with_half_a_file(descriptor):
    os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
    kill_the_run()


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


if KIND == "epoch":
    at_nth_call(TrainingStep, "__call__", kill_within_a_step)
elif KIND == "save":
    at_nth_call(os, "fsync", kill_with_half_a_file, lambda file: os.fstat(file).st_size > 150_000)
elif KIND == "site_end":
    at_nth_call(SiteTrainer, "finish_site", kill_the_run)
elif KIND == "site_start":
    at_nth_call(SiteTrainer, "start_site", kill_the_run)
elif KIND in ("SIGINT", "SIGTERM"):
    at_nth_call(TrainingStep, "__call__", signal_the_run(signal.Signals[KIND]))
elif KIND == "rank":
    at_nth_call(TrainingStep, "__call__", die, lambda *_: comm.get_rank() == 1)
elif KIND == "worker":
    at_nth_call(loader, "load_image", die, lambda _: get_worker_info() is not None)
