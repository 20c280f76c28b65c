"""Each way in loads only what it uses."""

import sys

import pytest

import reidbridge
from support import ROOT, completes, start

HEAVY = {"torch", "faiss", "sklearn", "h5py", "tensorboard", "matplotlib", "onnxruntime"}
LISTING = "\nimport sys; print(*{name.partition('.')[0] for name in sys.modules})"


def loaded_by(code):
    output = completes(start(["-c", code + LISTING], program=[sys.executable]))
    return HEAVY & set(output.splitlines()[-1].split())


def command(*words):
    return f"from reidbridge.cli import main; assert not main({[*map(str, words)]})"


def test_help_and_the_package_load_nothing():
    code = "import contextlib\nfrom reidbridge.cli import main\n"
    assert loaded_by(code + "with contextlib.suppress(SystemExit): main(['--help'])") == set()


def test_fast_reid_is_importable_and_leaves_no_lent_name():
    lent = "assert not hasattr(collections, 'Mapping') and 'torch._six' not in sys.modules"
    assert "torch" in loaded_by(f"import collections, sys, reidbridge, fastreid.engine; {lent}")


def test_embedding_loads_torch_alone(stream_run, site, tmp_path):
    backbone = ["--import", ROOT / "tests/tiny_backbone.py"]
    embed = command("embed", *backbone, stream_run, site / "query", "-o", tmp_path / "q.npz")
    assert loaded_by(embed) == {"torch"}


def test_the_report_loads_no_torch(idm_run):
    assert loaded_by(command("report", idm_run, "--no-photos")) == {"matplotlib"}


def test_every_public_name_is_there():
    assert all(getattr(reidbridge, name) for name in reidbridge.__all__)
    with pytest.raises(AttributeError):
        reidbridge.Trainer  # noqa: B018
