"""A run of configs/USL/ goes on by KRC, with the same config and KRC.FROM_RUN."""

import shutil

import pytest
import torch

import stand_ins
from reidbridge import Embedder, PairedBaseline
from support import (
    USL,
    arguments,
    assert_same_weights,
    finish,
    last_periodic,
    records,
    refusal,
    results,
    saved,
    snapshot,
    start,
    succeeds,
    train,
)


@pytest.fixture
def first(site, guide, tmp_path):
    manifest = stand_ins.tracked(site, tmp_path / "first.csv")
    return train(USL, tmp_path / "first", {"DATASETS.TARGETS": manifest, "MODEL.GUIDE": guide})


@pytest.fixture
def onward(first, guide, datasets, tmp_path):
    manifest = stand_ins.tracked(datasets / "small/cuhk03", tmp_path / "second.csv")
    return {"DATASETS.TARGETS": manifest, "MODEL.GUIDE": guide, "KRC.FROM_RUN": first}


def exemplars_of_first_site(run):
    return set(snapshot(run / "exemplars/site1").values())


def test_it_ends_as_one_model_and_judges_the_earlier_site(first, onward, site, tmp_path):
    before = snapshot(first)
    run, name = train(USL, tmp_path / "second", onward), str(tmp_path / "first.csv")
    assert snapshot(first) == before
    assert Embedder(run).runtime.width == Embedder(first).runtime.width
    assert records(run, "loss_replay")
    pair, weight = last_periodic(run)["model"], "backbone.conv1.weight"
    torch.testing.assert_close(
        pair[f"working.{weight}"] - saved(run)["model"][f"working.{weight}"],
        (pair[f"working.{weight}"] - pair[f"memory.{weight}"]) / 16,
        atol=1e-7,
        rtol=0,
    )
    held_out = {crop[0] for crop in saved(first)["progress"]["history"][0]["held_out"]}
    trained_on = (file for file in site.glob("bounding_box_train/*") if str(file) not in held_out)
    assert set() < exemplars_of_first_site(run) <= {file.read_bytes() for file in trained_on}

    found, earlier = results(run), results(first)
    assert found["retention"][name]["before"] == earlier["evidence"][name]["after"]
    assert [row[0] for row in found["lifelong"]["mAP"]["matrix"]] == [
        each["datasets"]["small/market"]["mAP"] for each in (earlier, found)
    ]
    succeeds("report", run)
    assert "when it was learnt" in (run / "report.html").read_text()

    stopped = train(USL, tmp_path / "stopped", onward | {"SOLVER.MAX_EPOCH": 1})
    train(USL, stopped, onward, "--resume")
    assert results(stopped)["epochs"] == [2, 2]
    assert exemplars_of_first_site(stopped) == exemplars_of_first_site(run)


def test_exemplars_take_half_of_every_fourth_batch(onward, tmp_path, monkeypatch):
    batches, groups, outputs = [], set(), PairedBaseline.outputs

    def noting(network, batch):
        batches.append((network.training, batch))
        groups.add(network.heads.bottleneck[0].group_size)
        return outputs(network, batch)

    monkeypatch.setattr(PairedBaseline, "outputs", noting)
    keys = {"SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 7, "MODEL.BN.GROUP_SIZE": 32}
    train(USL, tmp_path / "second", onward | keys)
    earlier = [
        (learns, len(batch["images"]), (batch["targets"] < batch["first_class"]).sum())
        for learns, batch in batches
    ]
    replay, own = [(True, 32, 16), (False, 16, 16)], [(True, 32, 0)]
    assert earlier == 2 * (replay + 3 * own)
    assert groups == {0}


def test_a_stop_between_two_replays_changes_nothing(onward, tmp_path):
    keys = onward | {"SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 6}
    assert finish(start(arguments(USL, tmp_path / "stopped", keys), "SIGTERM:2"))[0] == 143
    resumed = train(USL, tmp_path / "stopped", keys, "--resume")
    assert_same_weights(resumed, train(USL, tmp_path / "unbroken", keys))


def test_without_pictures_by_choice_or_because_they_are_gone(onward, site, tmp_path):
    chosen = train(USL, tmp_path / "chosen", onward | {"KRC.REFERENCE": "none"})
    assert not (chosen / "exemplars").exists()
    assert records(chosen, "loss_relations")
    assert len(results(chosen)["retention"]) == 1
    shutil.rmtree(site)
    gone = train(USL, tmp_path / "gone", onward)
    assert_same_weights(gone, chosen)
    assert "retention" not in results(gone)
    assert "so it gets no verdict" in (gone / "log.txt").read_text()


def test_footage_that_is_added_to_a_site_is_the_next_site(first, onward, datasets, tmp_path):
    manifest = tmp_path / "first.csv"
    keys = onward | {"DATASETS.TARGETS": manifest}
    assert "add new footage" in refusal(USL, tmp_path / "refused", keys)
    runs = [first]
    for week in ("cuhk03", "viper"):
        _, *rows = stand_ins.tracked(datasets / "small" / week, tmp_path / "t").read_text().split()
        stand_ins.append(manifest, "\n" + "\n".join(rows).replace("monday", week))
        runs.append(train(USL, tmp_path / week, keys | {"KRC.FROM_RUN": runs[-1]}))
        newest = saved(runs[-1])["progress"]["history"][-1]
        assert len(newest["crops"]) + len(newest["held_out"]) == 48
        assert all(f"/{week}/" in crop[0] for crop in newest["crops"])
    assert list(results(runs[-1])["retention"]) == [str(manifest), f"{manifest} (2)"]
