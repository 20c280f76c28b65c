"""The wheel, installed outside the checkout. It borrows this environment's requirements."""

import shutil
import site
import subprocess
import sys
import venv

import pytest

from scores import assert_map_is_the_models
from support import ROOT


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_wheel_brings_fastreid_its_configs_and_its_template(tmp_path):
    left_out = shutil.ignore_patterns(
        ".*", "_vendor", "*.egg-info", "build", "datasets", "logs", "*venv"
    )
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=left_out)
    run(sys.executable, "-m", "build", "--outdir", tmp_path, source)

    venv.create(tmp_path / "env")
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python, command = (tmp_path / "env/bin" / name for name in ("python", "reidbridge"))
    run(python, "-m", "pip", "install", "--ignore-installed", "--no-deps", *tmp_path.glob("*.whl"))
    assert (
        "reidbridge"
        not in subprocess.run([python, "-m", "pip", "check"], capture_output=True, text=True).stdout
    )
    assert list(packages.glob("reidbridge/_vendor/fastreid-1.4.0.dist-info/**/LICENSE*"))

    assert len([*packages.glob("reidbridge/people/**/*.[hjc][ts]*")]) == 5  # the pages' files

    short = ["SOLVER.MAX_EPOCH", "1", "SOLVER.ITERS_PER_EPOCH", "1"]
    run(command, "train", "--config-file", "configs/IDM/quickstart.yml", *short, cwd=tmp_path)
    assert_map_is_the_models(tmp_path / "logs/IDM/quickstart", "GeneratedSubway")
    assert (packages / "reidbridge/report/report.html").exists()
