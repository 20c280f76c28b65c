"""KRC.MERGE, and the recipes that keep no pictures."""

import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax

from reidbridge import Embedder, Outputs
from reidbridge.krc.relations import RelationLoss
from support import (
    KRC,
    arguments,
    last_periodic,
    refusal,
    results,
    saved,
    snapshot,
    succeeds,
    train,
)

NO_EXEMPLARS = "configs/KRC/cpu_small_no_exemplars.yml"


@pytest.mark.parametrize("distillation", ["mean_logits", "none"])
def test_a_site_ends_with_the_weighted_mean_of_the_pair(distillation, tmp_path):
    keys = {"KRC.MERGE": 0.25, "KRC.DISTILLATION": distillation}
    run = train(KRC, tmp_path, keys | {"MODEL.BACKBONE.STEM_POOL": "fastreid"})
    pair, merged = last_periodic(run)["model"], saved(run)["model"]
    assert all(name.startswith("working.") for name in merged)
    for name in ("backbone.conv1.weight", "heads.bottleneck.0.running_var"):
        working, memory = pair[f"working.{name}"], pair[f"memory.{name}"]
        assert not torch.equal(working, memory)
        torch.testing.assert_close(merged[f"working.{name}"], 0.75 * working + 0.25 * memory)
    assert {Embedder(file).runtime.width for file in run.glob("*.pth")} == {24}
    exported = succeeds("export", run, "--for", "fastreid", "-o", tmp_path / "stock.pth")
    assert "gives the same embeddings" in exported


def test_the_pairs_keys_have_no_effect_then(tmp_path):
    assert "KRC.MERGE" in refusal(KRC, tmp_path, {"KRC.MERGE": 0.5, "KRC.MEMORY_GATE": True})


def test_no_picture_is_kept_and_the_log_ends_with_the_matrix(tmp_path):
    words = arguments(NO_EXEMPLARS, tmp_path)
    del words[words.index("TEST.SAMPLES") : words.index("TEST.SAMPLES") + 2]
    succeeds(*words)
    succeeds("report", tmp_path)
    signs = (b"/9j/4AAQ", b"JFIF\0")  # of a JPEG, in base64 and as it is
    assert not any(sign in content for content in snapshot(tmp_path).values() for sign in signs)

    found = results(tmp_path)["lifelong"]["mAP"]
    *_, last_row, summary = (tmp_path / "log.txt").read_text().splitlines()
    expected = [*found["matrix"][-1], found["seen_average"][-1]]
    assert [*map(float, last_row.split("|")[2:-1])] == pytest.approx(expected, abs=0.006)
    assert summary == f"Seen average {expected[-1]:.2f}, BWT {found['BWT']:.2f}."


def test_relations_against_a_loop_over_the_rows():
    rng, labels = np.random.default_rng(0), np.arange(12) // 3
    own, taught = rng.normal(size=(2, 12, 5))

    def cosines(rows):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return rows @ rows.T

    expected = 0
    for label, p, q in zip(labels, cosines(own), cosines(taught), strict=True):
        worst_match, worst_stranger = q[labels == label].min(), q[labels != label].max()
        q = [
            max(value, worst_stranger) if other == label else min(value, worst_match)
            for value, other in zip(q, labels, strict=True)
        ]
        expected += rel_entr(softmax(np.divide(q, 0.1)), softmax(p / 0.1)).sum() / 12

    def outputs(rows, teacher=None):
        rows, numbers = torch.from_numpy(rows), torch.from_numpy(labels)
        return Outputs(rows, rows, rows, numbers, numbers, numbers, 0, teacher=teacher)

    found = RelationLoss(weight=2)(outputs(own, outputs(taught)))
    assert found["loss_relations"].item() == pytest.approx(2 * expected)
