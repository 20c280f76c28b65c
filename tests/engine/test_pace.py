"""A log without a terminal says how fast the run is, and when it will end."""

import time
from types import SimpleNamespace

import pytest
import torch

from reidbridge.engine import pace, relabelling
from support import IDM, records, train


def test_the_time_left_counts_later_clusterings_dearer_sites_and_scorings(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pace, "time", clock)
    sites, forecasts = {600: [1, 1], 1200: [4, 4, 4]}, []
    watch = pace.Pace(10 * sum(map(sum, sites.values())), sum(sites), torch.device("cpu"), print)
    assert watch.figures().keys() == {"peak_memory_gb"}
    for images, epochs in sites.items():
        for effort in epochs:
            clock.now += 30 * effort
            watch.start_epoch(10, effort)
            for _ in range(10):
                clock.now += 2 * effort
                watch.add_step(8 * effort)
                forecasts.append(clock.now + watch.figures()["seconds_left"])
        with watch.scoring(images):
            for _ in range(2):
                clock.now += images / 12 / 2
                forecasts.append(clock.now + watch.figures()["seconds_left"])
    assert forecasts == pytest.approx([clock.now] * 54)
    assert watch.figures()["images_per_second"] == 4


def test_each_site_ends_with_its_pace(krc_run):
    found = records(krc_run, "seconds_left", of_pace=True)
    assert {line["site"] for line in found} == {0, 1, 2}
    assert found[0]["seconds_left"] > found[-1]["seconds_left"] == 0
    assert "images a second, 0:00:00 left. Peak memory" in (krc_run / "log.txt").read_text()


def test_reports_go_on_during_a_long_clustering_and_survive_resuming(
    idm_run, tmp_path, monkeypatch
):
    label_site = relabelling.label_site
    monkeypatch.setattr(pace, "SECONDS_BETWEEN_REPORTS", 0.02)
    monkeypatch.setattr(
        relabelling, "label_site", lambda *given: time.sleep(0.3) or label_site(*given)
    )
    run = train(IDM, tmp_path, {"SOLVER.MAX_EPOCH": 1, "DATASETS.TESTS": []})
    train(IDM, run, {}, "--resume")
    steps = [line["iteration"] for line in records(run, "iteration", of_pace=True)]
    assert min(steps.count(0), steps.count(2)) >= 3
    assert steps == sorted(steps)
    assert records(run, "iteration") == records(idm_run, "iteration")
