"""A loss head that needs a teacher gets one, under either trainer."""

import copy

import pytest
import torch

import reidbridge
from references import assert_matches
from reidbridge.engine.step import TrainingStep
from reidbridge.modeling.teacher import build_model
from support import (
    IDM,
    KRC,
    TINY,
    assert_same_weights,
    records,
    refusal,
    results,
    saved,
    succeeds,
    train,
)

MEAN_TEACHER = {
    "MODEL.LOSSES.NAME": ["CrossEntropyLoss", "MeanLogitsLoss"],
    "MODEL.TEACHER.MOMENTUM": 0.75,
}


def taught_model(keys):
    keys = TINY | MEAN_TEACHER | keys
    cfg = reidbridge.load_config("configs/Base.yml", [p for pair in keys.items() for p in pair])
    torch.manual_seed(0)
    model = build_model(cfg)
    model.working.start_site(first_class=0, capacity=4, images=16, batch_size=16)
    torch.nn.init.normal_(model.working.heads.weight)
    model.remember()
    batch = dict.fromkeys(["targets", "camids", "indices"], torch.arange(16) // 4)
    batch |= {"images": 255 * torch.rand(16, 3, 24, 12), "first_class": 2, "classes": 4}
    return cfg, model, batch | {"reference": True}


def test_the_moving_average_is_torchs():
    cfg, model, batch = taught_model({})
    utilities = torch.optim.swa_utils
    average = utilities.AveragedModel(
        copy.deepcopy(model.working), None, None, utilities.get_ema_multi_avg_fn(0.75), True
    )
    average.update_parameters(model.working)
    step = TrainingStep(cfg, model)
    for done in range(3):
        step(batch, 0.01, done)
        average.update_parameters(model.working)
    torch.testing.assert_close(model.memory.state_dict(), average.module.state_dict())


@pytest.mark.parametrize(("rows", "asked"), [("reference", 8), ("current", 8), ("real", 16)])
def test_the_teacher_sees_the_rows_that_a_head_needs_and_no_more(rows, asked):
    class Asking(reidbridge.LossHead):
        needs_teacher = rows

        def forward(self, outputs):
            seen.append(outputs.teacher)
            return {}

    seen, (_, model, batch) = [], taught_model({})
    model.working.losses["MeanLogitsLoss"] = Asking()
    model(batch)
    (teacher,) = seen
    images = {"reference": slice(8), "current": slice(8, None), "real": slice(None)}[rows]
    assert_matches(
        teacher.embeddings[getattr(teacher, rows)], model.memory(batch["images"][images])
    )
    assert (len(teacher.embeddings), teacher.logits.requires_grad) == (asked, False)


def test_a_mean_teacher_adapts_resumes_and_deploys(site, tmp_path):
    run = train(IDM, tmp_path / "run", MEAN_TEACHER)
    assert all(step["loss_anti"] > 0 for step in records(run, "total_loss"))
    broken = train(IDM, tmp_path / "broken", MEAN_TEACHER | {"SOLVER.MAX_EPOCH": 1})
    assert_same_weights(train(IDM, broken, MEAN_TEACHER, "--resume"), run)

    assert saved(run, "model_final.pth")["kind"] == "taught"
    assert reidbridge.Embedder(run)(site / "query/0009_c1_00.jpg").shape == (1, 24)
    succeeds("train", "--eval-only", "MODEL.WEIGHTS", run / "model_final.pth")
    assert results(run / "eval")["datasets"] == results(run)["datasets"]


def test_distillation_by_its_class_name_is_the_same(krc_run, tmp_path):
    assert_same_weights(train(KRC, tmp_path, {"KRC.DISTILLATION": "MeanLogitsLoss"}), krc_run)
    assert records(tmp_path, "loss_cali") == records(krc_run, "loss_cali") != []


def test_a_head_that_cannot_be_taught_is_refused(tmp_path):
    assert "Did you mean replay?" in refusal(KRC, tmp_path, {"KRC.DISTILLATION": "reply"})
    assert "needs_teacher" in refusal(KRC, tmp_path, {"KRC.DISTILLATION": "TripletLoss"})
    frozen = MEAN_TEACHER | {"MODEL.TEACHER.MOMENTUM": 1}
    assert "knows no clusters" in refusal(IDM, tmp_path, frozen)
