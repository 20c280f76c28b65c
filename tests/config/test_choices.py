import pickle
import shutil
import subprocess

import pytest

from reidbridge import load_config
from reidbridge.config import chosen, loading, parse_config, with_choices, with_overrides
from support import IDM, ROOT, assert_same_weights, train


def test_own_files_and_overrides_are_choices(tmp_path):
    (tmp_path / "base.yml").write_text(f"_BASE_: {IDM}\nSEED: 0")
    (tmp_path / "mine.yml").write_text("_BASE_: base.yml\nSOLVER: {GAMMA: 0.5}")
    cfg = load_config(tmp_path / "mine.yml", ["CLUSTER.EPS", 0.5])
    derived = pickle.loads(pickle.dumps(with_overrides(cfg.clone(), ["CLUSTER.K1", 9])))
    assert chosen(cfg) == chosen(derived) == {"SEED", "SOLVER.GAMMA", "CLUSTER.EPS"}
    assert chosen(with_choices(parse_config(cfg.dump()), ["CLUSTER.K1", 9])) == {"CLUSTER.K1"}


def test_a_choice_that_a_shipped_file_overrides_is_none(tmp_path):
    (tmp_path / "part.yml").write_text("SEED: 1\nSOLVER: {MAX_EPOCH: 3}")
    (tmp_path / "mine.yml").write_text(f"_BASE_: [part.yml, {IDM}]")
    assert chosen(load_config(tmp_path / "mine.yml")) == {"SEED"}


def test_shipped_configs_and_dumps_are_not(tmp_path):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    (tmp_path / "config.yaml").write_text(load_config(IDM, ["SEED", 3]).dump())
    for file in (IDM, tmp_path / IDM, tmp_path / "config.yaml"):
        assert not chosen(load_config(file))


@pytest.mark.parametrize("name", ["Mine/x.yml", "Mine/cpu_small.yml", "IDM/cpu_small_2.yml"])
def test_a_users_file_among_the_shipped_ones_is_their_own(tmp_path, monkeypatch, name):
    folder = shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.setattr(loading.resources, "files", lambda _: folder)
    (folder / "Mine").mkdir()
    settings = "_BASE_: ../IDM/cpu_small.yml\nMODEL.BACKBONE.STEM_POOL: fastreid"
    (folder / name).write_text(f"# {IDM}\n{settings}")
    assert chosen(load_config(f"configs/{name}")) == {"MODEL.BACKBONE.STEM_POOL"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a clone")
def test_every_shipped_config_names_itself():
    tracked = subprocess.check_output(["git", "ls-files", "configs/*.yml"], cwd=ROOT, text=True)
    for name in tracked.splitlines():
        assert (ROOT / name).read_text().startswith(f"# {name}\n")


def test_a_second_config_file_is_laid_over_the_first(tmp_path):
    keys = {"SOLVER.MAX_EPOCH": 1}
    run = train(IDM, tmp_path / "parts", keys, "--config-file", "configs/parts/strong_baseline.yml")
    assert_same_weights(
        run, train("configs/IDM/cpu_small_strong_baseline.yml", tmp_path / "one", keys)
    )
