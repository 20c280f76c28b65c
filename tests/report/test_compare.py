import csv
import json
import shutil

import numpy as np
import pytest

import stand_ins
from support import IDM, USL, refuses, results, succeeds, train

ODD = "=<b>a|b_{c}%"


@pytest.fixture(scope="module")
def runs(idm_run, tmp_path_factory):
    def another(keys):
        return train(IDM, tmp_path_factory.mktemp("compared"), keys)

    return [idm_run, another({"SEED": 1, "TEST.SAMPLES": 0}), another({"CUSTOM.NOTE": ODD})]


def rows_of(runs, tmp_path):
    output = succeeds("compare", *runs, "-o", tmp_path / "table.csv")
    return list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines())), output


def test_seeds_are_averaged_and_groups_named_by_their_keys(runs, tmp_path):
    (seeds, other), output = rows_of([*runs, runs[0]], tmp_path)
    scores = [results(run)["datasets"]["small/market"]["mAP"] for run in runs]
    assert (seeds["Runs"], other["Runs"], other["Group"]) == ("2", "1", f"CUSTOM.NOTE {ODD}")
    found = [float(seeds[f"small/market mAP {part}"]) for part in ("mean", "deviation")]
    assert found == pytest.approx([np.mean(scores[:2]), np.std(scores[:2], ddof=1)], abs=1e-4)
    assert other["small/market mAP deviation"] == ""
    assert f"{found[0]:.1f} ± {found[1]:.1f}" in output
    assert "different data" not in output


def test_names_stay_text_and_only_its_own_tables_are_replaced(runs, tmp_path):
    expected = {"md": r"=\<b\>a\|b\_{c}%", "tex": r"b\_\{c\}\%", "html": "=&lt;b&gt;a|b"}
    for suffix, text in expected.items():
        file = tmp_path / f"table.{suffix}"
        for _ in range(2):
            succeeds("compare", *runs, "-o", file)
        assert text in file.read_text()
        (paper := file.with_stem("paper")).write_text("My paper")
        assert "overwritten" in refuses("compare", *runs, "-o", paper)
        file.write_text(edited := f"{file.read_text()}\n")
        assert "overwritten" in refuses("compare", *runs, "-o", file)
        assert file.read_text() == edited
    assert (tmp_path / "table.html").read_text().count("data:image/svg") == 4


def test_rows_take_names_the_best_is_marked_and_gains_are_paired_by_seed(runs, tmp_path):
    copies = [shutil.copytree(run, tmp_path / str(at)) for at, run in enumerate([*runs, runs[1]])]
    config = (runs[2] / "config.yaml").read_text()
    (copies[3] / "config.yaml").write_text(config.replace("SEED: 0", "SEED: 1"))
    for run, score in zip(copies, [10, 30, 11, 33], strict=True):
        found = results(run)
        found["datasets"]["small/market"]["mAP"] = score
        (run / "results.json").write_text(json.dumps(found))
    words = ["compare", *copies, "--names", "Theirs", "Ours", "--baseline", "Theirs"]
    output = succeeds(*words, "-o", tmp_path / "t.md", "-o", tmp_path / "t.tex")
    assert "22.0 ± 15.6* (+2.0 ± 1.4)" in output
    assert "**22.0 ± 15.6** (+2.0" in (tmp_path / "t.md").read_text()
    assert r"\textbf{22.0 $\pm$ 15.6}" in (tmp_path / "t.tex").read_text()
    assert "2 groups" in refuses("compare", *copies, "--names", "One")


def test_held_out_tracks_are_scores_and_other_training_data_is_noticed(site, tmp_path):
    keys = {"DATASETS.TARGETS": tmp_path / "t.csv", "DATASETS.TESTS": []}
    for seed in (0, 1):
        stand_ins.tracked(site, tmp_path / "t.csv")
        train(USL, tmp_path / str(seed), keys | {"SEED": seed})
        min(site.glob("bounding_box_train/*")).unlink()
    rows, output = rows_of([tmp_path / "0", tmp_path / "1"], tmp_path)
    assert len(rows) == 2 and "held-out tracks" in output and "different data" in output


def test_runs_on_other_data_are_not_averaged(idm_run, datasets, tmp_path, monkeypatch):
    shutil.copytree(datasets / "small", tmp_path / "small")
    min((tmp_path / "small/market/query").iterdir()).unlink()
    monkeypatch.setenv("FASTREID_DATASETS", str(tmp_path))
    rows, output = rows_of([idm_run, train(IDM, tmp_path / "run", {"SEED": 1})], tmp_path)
    assert [row["Group"] for row in rows] == [f"data of small/market #{n}" for n in (1, 2)]
    assert "scored on different data" in output


def test_streams_and_unfinished_runs(krc_run, stream_run, tmp_path):
    stopped = shutil.copytree(krc_run, tmp_path / "stopped")
    (stopped / "results.json").write_text(json.dumps(results(krc_run) | {"finished": False}))
    (krc, _), output = rows_of([krc_run, stream_run, stopped], tmp_path)
    expected = results(krc_run)["lifelong"]["mAP"]["seen_average"][-1]
    assert float(krc["Seen average mAP mean"]) == pytest.approx(expected, abs=1e-4)
    assert f"unfinished or without scores: {stopped}" in output
    assert "also differ in" in output
    assert "No finished run" in refuses("compare", stopped)
