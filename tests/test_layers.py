"""What import-linter cannot see: the shared layers know no method by name either."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from reidbridge.config import defaults, get_cfg
from reidbridge.config.choices import leaves
from support import ROOT

PACKAGE = ROOT / "projects/reidbridge"
# Parts of keys, but below the methods the names of a half and of a stream of random numbers.
PLAIN_WORDS = {"REFERENCE", "EXEMPLARS"}
NEW_METHOD = """
from reidbridge.config.methods import Keys, add_keys
from reidbridge.config.rules import SHARE, when

add_keys(Keys(
    add=lambda cfg: cfg.MODEL.update(NOVEL_SHARE=0.5, NOVEL_FILE=""),
    ranges={"MODEL.NOVEL_SHARE": SHARE},
    conditions=(when(("MODEL.NOVEL_SHARE",), "SOLVER.OPT", "SGD"),),
    private=("MODEL.NOVEL_FILE",),
))
"""
ITS_USE = """
import sys
from reidbridge.config import parse_config, refuse_idle_keys, with_choices

cfg = parse_config("MODEL: {NOVEL_SHARE: 0.25}")
print(cfg.MODEL.NOVEL_SHARE, cfg.KRC.TEMPERATURE, cfg.MODEL.IDM.MU1, "torch" in sys.modules)

from reidbridge import SiteTrainer, UserError
from reidbridge.checkpoint.format import Checkpoint, Progress
from reidbridge.checkpoint.sharing import shareable

cfg = parse_config("SEED: 0")
for share in (2, 0.1):
    try:
        refuse_idle_keys(with_choices(cfg, ["MODEL.NOVEL_SHARE", share]), SiteTrainer)
    except UserError as error:
        print(error)
cfg = with_choices(cfg, ["MODEL.NOVEL_FILE", "secret", "KRC.SITE_TEST", "secret"])
print("secret" in shareable(Checkpoint("single", {}, cfg, Progress())).cfg.dump())
"""


def sources(layer):
    names = layer.split(" | ")
    files = [
        file for n in names for file in (*PACKAGE.glob(f"{n}.py"), *PACKAGE.glob(f"{n}/**/*.py"))
    ]
    return {file: ast.parse(file.read_text()) for file in files}


def words_in(tree):
    """Of names and strings. Comments and docstrings may credit a paper."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        for _, value in () if node in docstrings else ast.iter_fields(node):
            yield from re.findall(r"\w+", value) if isinstance(value, str) else ()


def words_of_keys():
    return {word for key, _ in leaves(get_cfg()) for word in key.split(".")}


def test_no_module_below_the_methods_names_their_classes_or_keys(monkeypatch):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    at = next(at for at, layer in enumerate(layers) if "idm" in layer.split(" | "))
    nodes = (node for tree in sources(layers[at]).values() for node in tree.body)
    theirs = {node.name for node in nodes if isinstance(node, ast.ClassDef)} | words_of_keys()
    monkeypatch.setattr(defaults, "methods", tuple)
    theirs -= words_of_keys() | PLAIN_WORDS
    assert theirs >= {"IDM", "KRC", "KRCTrainer", "MU1", "PER_SITE", "RehearsalLoss"}

    below = {file: tree for layer in layers[at + 1 :] for file, tree in sources(layer).items()}
    assert PACKAGE / "modeling/losses/base.py" in below
    named = {
        (file.name, word) for file in below for word in words_in(below[file]) if word in theirs
    }
    assert named == set()


@pytest.mark.parametrize("line", ["cfg.KRC.X", "f(f'{a} KRC.X')", "from a import KRC", "KRC()"])
def test_a_name_is_found_however_it_is_used(line):
    assert "KRC" in set(words_in(ast.parse(line)))


@pytest.mark.slow
def test_a_new_method_is_one_file_and_a_config_is_read_without_torch(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "reidbridge")
    (copy / "baselines/novel.py").write_text(NEW_METHOD)
    output = subprocess.check_output([sys.executable, "-c", ITS_USE], cwd=tmp_path, text=True)
    assert output.splitlines() == [
        "0.25 2.0 0.7 False",
        "MODEL.NOVEL_SHARE must be from 0 to 1, not 2.0.",
        "MODEL.NOVEL_SHARE has no effect: it needs SOLVER.OPT SGD.",
        "Switch on what is needed, or leave the setting out.",
        "False",
    ]
