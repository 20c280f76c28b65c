import itertools
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

from reidbridge import Embedder
from reidbridge.data.loader import ImageLoader
from support import (
    IDM,
    KRC,
    ROOT,
    STREAM,
    finish,
    last_periodic,
    refuses,
    results,
    saved,
    snapshot,
    start,
    succeeds,
    train,
)

ONWARD = {"DATASETS.NAMES": "small/prid", "DATASETS.TESTS": []}
# The tiny network tells nobody apart, so these tests go by copies and names. See test_guesses.py.
EXACT = ("--guesses", "none")
MARKET_3 = ("--identity", "0003", "--site", "small/market", *EXACT)


@pytest.fixture
def run(krc_run, tmp_path):
    return shutil.copytree(krc_run, tmp_path / "run")


def pictures(datasets, site="market", person=3):
    return sorted(datasets.glob(f"small/{site}/bounding_box_train/{person:04}_*"))


def copies(run, files):
    wanted = {file.read_bytes() for file in files}
    return [file for file, content in snapshot(run).items() if content in wanted]


def row_of(run, name):
    (row,) = (row for row, who in saved(run)["progress"]["people"].items() if who == name)
    return row


def contents(run):
    """All that an erasure decides."""
    files = sorted(file.relative_to(run) for file in snapshot(run) if file.name != ".lock")
    return files, [saved(run, file)["progress"] for file in files if file.name == "run_state.pth"]


def test_without_yes_it_only_shows(run, datasets):
    before = snapshot(run)
    output = succeeds("forget", run, "--like", *pictures(datasets), *EXACT)
    assert all(file.name in output for file in copies(run, pictures(datasets)))
    assert "(3 of small/market)" in output
    assert snapshot(run) == before


@pytest.mark.parametrize("by", ["one exemplar", "identity"])
def test_nothing_of_them_is_left_and_all_else_is(by, run, krc_run, datasets, tmp_path):
    theirs, row = copies(run, pictures(datasets)), row_of(run, ("small/market", "3"))
    succeeds("report", run)
    who = MARKET_3 if by == "identity" else ("--like", shutil.copy(theirs[0], tmp_path))
    succeeds("forget", run, *who, *EXACT, "--yes")

    assert len(theirs) == 2
    assert copies(run, pictures(datasets)) == []
    assert len(list(run.glob("exemplars/*/*"))) == 3 * 8 * 2 - 2
    for content in snapshot(run).values():
        assert b"image/jpeg" not in content and b'"jpeg"' not in content
        assert not any(file.stem.encode() in content for file in theirs)
    for file in run.glob("*.pth"):
        now, before = saved(run, file.name), saved(krc_run, file.name)
        for name, value in before["model"].items():
            if name.endswith("heads.weight") and len(value):
                value[row] = 0
        torch.testing.assert_close(now["model"], before["model"], rtol=0, atol=0)
        assert ("small/market", "3") not in now["progress"]["people"].values()
    moments = last_periodic(run)["solver"]["optimizer"]["memory.heads.weight"]
    assert moments["exp_avg"].any(1).tolist() == [at != row for at in range(24)]
    assert Embedder(run).model_id == Embedder(krc_run).model_id

    later = train(KRC, tmp_path / "later", ONWARD | {"KRC.FROM_RUN": run})
    assert len(results(later)["lifelong"]["sites"]) == 4
    assert copies(later, pictures(datasets)) == []


@pytest.mark.parametrize(("config", "site"), [(KRC, "cuhk03"), (IDM, "cuhk03"), (STREAM, "cuhk03")])
def test_a_run_that_goes_on_does_not_learn_or_keep_them_again(
    config, site, request, datasets, tmp_path, monkeypatch
):
    """They are at a labelled last site, in the source, and at an unlabelled last site."""
    name = config.split("/")[1].lower()
    run = shutil.copytree(request.getfixturevalue(f"{name}_run"), tmp_path / "run")
    if config == STREAM:
        theirs = [shutil.copy(min(run.glob("exemplars/site3/*")), tmp_path)]
        who = ("--like", *theirs)
    else:
        theirs, who = pictures(datasets, site), ("--identity", 3, "--site", f"small/{site}")
    succeeds("forget", run, *who, *EXACT, "--yes")
    erased, stored = saved(run)["progress"]["erased"], last_periodic(run)["model"]
    assert erased
    for name, value in stored.items():
        if name.endswith("CameraProxyLoss.labels"):
            assert not set(value.tolist()) & set(erased)
        if name.endswith("XBMLoss.features"):
            assert not value.any()

    drawn, decoded = [], ImageLoader.batches
    monkeypatch.setattr(
        ImageLoader,
        "batches",
        lambda self, plan, transform, seeds=None: (
            drawn.extend(itertools.chain(*plan) if seeds is not None else ()),
            decoded(self, plan, transform, seeds),
        )[1],
    )
    train(config, run, {"SOLVER.MAX_EPOCH": 6}, "--resume")
    pictured = {Path(file).read_bytes() for file in theirs}
    assert len(drawn) == 4 * 2 * 32
    assert not pictured & {Path(file).read_bytes() for file in drawn}
    assert copies(run, [*map(Path, theirs)]) == []


def test_galleries_lose_their_rows_only(run, site, tmp_path):
    gallery, theirs = tmp_path / "g.npz", sorted(site.glob("bounding_box_test/0009_*"))
    succeeds("embed", run, site / "bounding_box_test", "-o", gallery)
    before = dict(np.load(gallery))
    like = ["--like", *(shutil.copy(file, tmp_path) for file in theirs), *EXACT, "--yes"]
    succeeds("forget", gallery, *like)
    kept = ~np.isin(before["paths"], [*map(str, theirs)])
    assert kept.sum() == 12
    for name in ("paths", "embeddings"):
        assert np.array_equal(np.load(gallery)[name], before[name][kept])


class Killed(BaseException):
    pass


@pytest.mark.parametrize("survived", range(6))
def test_after_a_kill_the_run_is_whole_and_the_same_command_finishes(
    survived, run, krc_run, tmp_path, monkeypatch
):
    """At each replacement or removal of a file. No clean-up runs after it."""
    whole, changes = shutil.copytree(krc_run, tmp_path / "whole"), itertools.count()
    succeeds("forget", whole, *MARKET_3, "--yes")

    def dying(change):
        def wrapper(path, *args, **options):
            if os.path.lexists(path) and Path(path).name != ".lock" and next(changes) >= survived:
                raise Killed
            return change(path, *args, **options)

        return wrapper

    with monkeypatch.context() as patch, pytest.raises(Killed):
        for name in ("replace", "unlink"):
            patch.setattr(os, name, dying(getattr(os, name)))
        succeeds("forget", run, *MARKET_3, "--yes")
    index = saved(run)["progress"]["exemplars"] + last_periodic(run)["progress"]["exemplars"]
    assert all((run / "exemplars" / name).exists() for name, *_ in index)
    succeeds("forget", run, *MARKET_3, "--yes")
    assert contents(run) == contents(whole)
    assert last_periodic(run)["progress"]["erased"] == last_periodic(whole)["progress"]["erased"]


@pytest.mark.slow
def test_a_checkpoint_that_sigkill_left_half_written_goes_too(run, krc_run, tmp_path):
    whole = shutil.copytree(krc_run, tmp_path / "whole")
    succeeds("forget", whole, *MARKET_3, "--yes")
    words = [*map(str, ("forget", run, *MARKET_3, "--yes", "--import", ROOT / "tests/plugin.py"))]
    assert finish(start(words, "save:2"))[0] == -signal.SIGKILL
    assert list(run.glob(".*.partial"))
    succeeds("forget", run, *MARKET_3, "--yes")
    assert contents(run) == contents(whole)


def test_it_names_an_earlier_run_that_holds_copies(run, datasets, tmp_path):
    later = train(KRC, tmp_path / "later", ONWARD | {"KRC.FROM_RUN": run})
    assert f"went on from {run}" in succeeds("forget", later, *MARKET_3)
    assert "went on from" not in succeeds("forget", later, run, *MARKET_3, "--yes")
    assert copies(tmp_path, pictures(datasets)) == []


def test_a_later_run_that_died_before_its_first_checkpoint_loses_its_copies(
    run, datasets, tmp_path
):
    died = shutil.copytree(run, tmp_path / "died", ignore=shutil.ignore_patterns("*.pth"))
    succeeds("forget", died, run, *MARKET_3, "--yes")
    assert copies(tmp_path, pictures(datasets)) == []
    assert len(list(died.glob("exemplars/*/*"))) == 3 * 8 * 2 - 2


def test_a_request_that_is_unclear_changes_nothing(run, site):
    (run / "model_0000001.pth").write_bytes(b"cut off")
    assert "model_0000001.pth" in refuses("forget", run, *MARKET_3, "--yes")
    (run / "model_0000001.pth").unlink()
    before = snapshot(run)
    assert "--site" in refuses("forget", run, "--identity", 3, "--yes")
    assert "identity ann" in refuses("forget", run, "--identity", "ann", "--yes")
    assert "--like IMAGES" in refuses("forget", run, "--yes")
    assert "neither a run" in refuses("forget", run, site, *MARKET_3, "--yes")
    assert "1 or more" in refuses("forget", run, *MARKET_3, "--likeness", "nan", "--yes")
    assert snapshot(run) == before
