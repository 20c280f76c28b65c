"""Running the real command at a tiny size, and reading what it leaves."""

import contextlib
import io
import json
import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import torch

import reidbridge
from reidbridge.cli import main

ROOT = Path(__file__).parents[1]
IDM, KRC, STREAM, USL = (
    f"configs/{name}/cpu_small.yml" for name in ("IDM", "KRC", "Stream", "USL")
)
TRACKED = {"DATASETS.TARGETS": "small/tracks.csv"}
TINY = {
    "MODEL.DEVICE": "cpu",
    "MODEL.BACKBONE.NAME": "tiny_resnet",
    "MODEL.BACKBONE.PRETRAIN": False,
    "MODEL.BN.GROUP_SIZE": 4,
    "INPUT.SIZE_TRAIN": [24, 12],
    "INPUT.SIZE_TEST": [24, 12],
    "INPUT.PADDING.SIZE": 1,
    "DATALOADER.NUM_WORKERS": 0,
    "SOLVER.AMP.ENABLED": False,
    "SOLVER.IMS_PER_BATCH": 32,
    "SOLVER.MAX_EPOCH": 2,
    "SOLVER.ITERS_PER_EPOCH": 2,
    "CLUSTER.K1": 6,
    "CLUSTER.K2": 3,
    "CLUSTER.MIN_SAMPLES": 2,
    "TEST.SAMPLES": 2,
}
SMALL = [part for pair in TINY.items() for part in pair]


def arguments(config, out, settings=None, *flags):
    pairs = (TINY | {"OUTPUT_DIR": out} | (settings or {})).items()
    words = ["train", "--config-file", config, "--import", ROOT / "tests/plugin.py", *flags]
    return [str(word) for word in (*words, *(word for pair in pairs for word in pair))]


def invoke(*words):
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        code = main([str(word) for word in words])
    return code, output.getvalue()


def succeeds(*words):
    code, output = invoke(*words)
    assert code == 0, output
    return output


def run_commands(code):
    """Lines of the manual, with training cut to the tests' size. Returns what each printed."""
    outputs = []
    for line in code.replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line)
        assert program == "reidbridge"
        trains = words[0] == "train" and "--eval-only" not in words
        outputs.append(succeeds(*words, *(SMALL if trains else [])))
    return outputs


def refuses(*words):
    """The message, which must be short and come before any training."""
    code, output = invoke(*words)
    assert code == 1, output
    assert "Site 1:" not in output
    message = output.partition("error: ")[2]
    assert 0 < len(message.splitlines()) <= 8
    return message


def train(config, out, settings=None, *flags):
    succeeds(*arguments(config, out, settings, *flags))
    return Path(out)


def refusal(config, out, settings=None, *flags):
    return refuses(*arguments(config, out, settings, *flags))


class Forked:
    """The command in a copy of a process that has imported it already, which saves seconds."""

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["reidbridge.cli.train_process", "torch._dynamo"])

    def __init__(self, words, environment):
        self.output, writer = self.context.Pipe(duplex=False)
        arguments = words, environment, Path.cwd(), writer
        self.process = self.context.Process(target=self.run, args=arguments)
        self.process.start()
        self.pid = self.process.pid
        writer.close()

    @staticmethod
    def run(words, environment, folder, output):
        os.setsid(), os.chdir(folder), os.environ.update(environment), torch.set_num_threads(1)
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
        sys.exit(main(words))

    def communicate(self, timeout):
        chunks = []
        while not chunks or chunks[-1]:
            if not self.output.poll(timeout):
                raise subprocess.TimeoutExpired("reidbridge", timeout)
            chunks.append(os.read(self.output.fileno(), 2**16))
        self.process.join()
        self.returncode = self.process.exitcode
        return b"".join(chunks).decode(), None


def start(words, fault=None, program=None):
    """The command, or another program, in a process group of its own."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "FAULT": fault or ""}
    words = [*words, *(["--import", str(ROOT / "tests/faults.py")] if fault else [])]
    if program is None:
        return Forked(words, environment)
    return subprocess.Popen(
        [*program, *words],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    """The exit code and output. The pipe closes only when no process of the run is left."""
    try:
        output = process.communicate(timeout=400)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    return process.returncode, output


def completes(process):
    code, output = finish(process)
    assert code == 0, output
    return output


def results(run):
    return json.loads((run / "results.json").read_text())


def records(run, key, of_pace=False):
    """Those of pace follow the clock, so no two runs have the same."""
    lines = map(json.loads, (run / "metrics.json").read_text().splitlines())
    return [line for line in lines if key in line and ("peak_memory_gb" in line) == of_pace]


def saved(run, name="run_state.pth"):
    return torch.load(run / name, weights_only=True)


def last_periodic(run):
    return saved(run, max(file.name for file in run.glob("model_0*.pth")))


def assert_same_weights(left, right):
    found, wanted = ([saved(run)[part] for part in ("model", "guide")] for run in (left, right))
    torch.testing.assert_close(found, wanted, rtol=0, atol=0)


def clustered_by(cfg, features, cameras):
    """The labels that a config's own clusterer gives, called as the manual says."""
    return reidbridge.CLUSTERER_REGISTRY.get(cfg.CLUSTER.NAME)(cfg)(features, cameras)


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
