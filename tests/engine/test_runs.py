import errno
import io
import os
import shutil

import filelock
import pytest
import torch
from fastreid.engine import HookBase

import reidbridge
from references import assert_matches
from reidbridge.checkpoint import run_folder
from reidbridge.checkpoint.format import Checkpoint
from reidbridge.cli import main
from reidbridge.engine import step
from reidbridge.engine.solver import learning_rate
from reidbridge.errors import UserError
from scores import assert_map_is_the_models
from support import (
    IDM,
    KRC,
    STREAM,
    TINY,
    USL,
    arguments,
    assert_same_weights,
    invoke,
    last_periodic,
    records,
    refusal,
    results,
    saved,
    snapshot,
    succeeds,
    train,
)


def test_a_run_leaves_its_files_and_logs_each_epoch(idm_run):
    names = {file.name.partition(".out.")[0] for file in idm_run.iterdir()}
    assert names >= {
        "config.yaml",
        "log.txt",
        "metrics.json",
        "events",
        "model_final.pth",
        "results.json",
    }
    assert results(idm_run)["datasets"]["small/market"].keys() >= {
        "mAP",
        "Rank-1",
        "Rank-5",
        "Rank-10",
        "mINP",
    }
    log = (idm_run / "log.txt").read_text()
    for word in ("outlier_share", "mixer_mean", "loss_xbm", "loss_div", "loss_bridge_pred"):
        assert log.count(word) == 2


def test_every_parameter_is_updated(idm_run):
    first, last = saved(idm_run, "model_0000002.pth"), saved(idm_run)
    trained = first["solver"]["optimizer"].keys()
    assert {"backbone.conv1.weight", "heads.weight", "mixer.fc1.weight"} < trained
    assert not [name for name in trained if torch.equal(first["model"][name], last["model"][name])]


def test_the_final_file_holds_no_optimiser_and_no_remembered_features(idm_run):
    assert last_periodic(idm_run)["model"]["losses.XBMLoss.features"].any()
    assert saved(idm_run)["solver"] is None
    assert not [name for name in saved(idm_run)["model"] if "losses" in name]


def test_the_seed_alone_decides_the_weights(idm_run, tmp_path):
    other_loading = {"DATALOADER.NUM_WORKERS": 2, "DATALOADER.CACHE_GB": 0, "TEST.EVAL_PERIOD": 1}
    assert_same_weights(train(IDM, tmp_path / "same", other_loading), idm_run)
    with pytest.raises(AssertionError):
        assert_same_weights(train(IDM, tmp_path / "other", {"SEED": 1}), idm_run)


def test_eval_only_gives_the_runs_scores_and_leaves_its_files(any_run, tmp_path):
    run = shutil.copytree(any_run, tmp_path / "run")
    before, weights = snapshot(run), ["MODEL.WEIGHTS", run / "model_final.pth"]
    for config in (["--config-file", run / "config.yaml", "OUTPUT_DIR", run], []):
        succeeds("train", "--eval-only", *config, *weights)
        assert results(run / "eval")["datasets"] == results(run)["datasets"]
        shutil.rmtree(run / "eval")
        assert snapshot(run) == before


def test_a_folder_in_use_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(run_folder, "_LOCK_WAIT_SECONDS", 0)
    with filelock.FileLock(tmp_path / ".lock"):
        assert "Another process" in refusal(IDM, tmp_path, {}, "--resume")


def test_a_disk_that_fills_within_a_checkpoint_is_named(idm_run, tmp_path, monkeypatch):
    class Small(io.BytesIO):
        def write(self, content):
            if self.tell() > 1000:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(content)

    saved = Checkpoint.load(idm_run / "run_state.pth")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(type(tmp_path), "open", lambda *_: Small())
        saved.save(tmp_path / "model.pth")
    assert not list(tmp_path.iterdir())


def test_a_full_disk_loses_nothing(idm_run, tmp_path, monkeypatch):
    def full_at_the_second_checkpoint(descriptor):
        if (tmp_path / ".model_0000004.pth.partial").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_at_the_second_checkpoint)
        code, output = invoke(*arguments(IDM, tmp_path))
    assert (code, "No space left on device" in output) == (1, True)
    assert [file.name for file in tmp_path.glob("*model*")] == ["model_0000002.pth"]
    assert_same_weights(train(IDM, tmp_path, {}, "--resume"), idm_run)


def test_few_clusters_train_on_and_none_stops_with_advice(tmp_path):
    keys = {"CLUSTER.NAME": "InTurn", "CUSTOM.CLUSTERS": [3, 1, 48, 0], "SOLVER.MAX_EPOCH": 4}
    code, output = invoke(*arguments(IDM, tmp_path, keys))
    assert (code, "CLUSTER.EPS" in output) == (1, True)
    assert [epoch["clusters"] for epoch in records(tmp_path, "clusters")] == [3, 1, 24]
    assert last_periodic(tmp_path)["progress"]["epoch"] == 3
    train(IDM, tmp_path, {"SOLVER.MAX_EPOCH": 4}, "--resume")


def test_a_users_own_loss_data_set_and_clusterer(tmp_path):
    keys = {
        "MODEL.LOSSES.NAME": ["CrossEntropyLoss", "LengthLoss"],
        "CUSTOM.LENGTH_WEIGHT": 0.5,
        "DATASETS.NAMES": "MyCameras",
        "CLUSTER.NAME": "InTurn",
        "CUSTOM.CLUSTERS": [5],
    }
    last = records(train(IDM, tmp_path, keys), "total_loss")[-1]
    assert last["loss_length"] == pytest.approx(last["length"] / 2)
    assert last["total_loss"] == pytest.approx(last["loss_cls"] + last["loss_length"])
    assert results(tmp_path)["clustering"]["clusters"] == 5


def test_a_key_of_another_trainer_is_refused(krc_run, tmp_path):
    assert "TRAINER KRCTrainer" in refusal(IDM, tmp_path, {"KRC.FROM_RUN": krc_run})


def test_fewer_identities_than_a_batch_holds(tmp_path):
    assert_map_is_the_models(train(IDM, tmp_path, {"SOLVER.IMS_PER_BATCH": 128}), "small/market")


def test_a_batch_that_does_not_divide_is_refused_with_one_that_does(tmp_path):
    assert "Use SOLVER.IMS_PER_BATCH 32" in refusal(IDM, tmp_path, {"SOLVER.IMS_PER_BATCH": 30})


def test_too_few_gpus_names_both_remedies(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    message = refusal(IDM, tmp_path, {"MODEL.DEVICE": "cuda"}, "--num-gpus", 4)
    assert all(remedy in message for remedy in ("same result", "MODEL.DEVICE cpu"))
    assert "uses the CPU" in succeeds(*arguments(IDM, tmp_path, {"MODEL.DEVICE": "cuda"}))


def test_a_terminal_gets_a_progress_bar(tmp_path, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    assert main(arguments(IDM, tmp_path)) == 0
    assert "Epoch 2/2:   0%|" in terminal.getvalue()


@pytest.mark.parametrize("config", ["configs/IDM/cpu_small_plus.yml", STREAM])
def test_scrambling_the_targets_identities_changes_nothing(config, site, tmp_path):
    plain = train(
        config,
        tmp_path / "plain",
        {"DATASETS.TARGETS": [str(site), "small/prid"], "DATASETS.TESTS": []},
    )
    for number, file in enumerate(sorted((site / "bounding_box_train").iterdir())):
        file.rename(file.with_name(f"{number * 7 % 11 - 1}{file.stem[4:]}{number}.jpg"))
    scrambled = train(
        config, tmp_path / "scrambled", {"DATASETS.TARGETS": [str(site), "small/prid"]}
    )
    assert_same_weights(plain, scrambled)


def test_warm_up_does_not_delay_the_milestones():
    solver = reidbridge.load_config("configs/KRC/five_sets.yml").SOLVER
    rates = [learning_rate(solver, epoch, 0, 100) / 3.5e-4 for epoch in (0, 5, 10, 29, 30)]
    assert rates == pytest.approx([0.01, 0.505, 1, 1, 0.1])


def test_the_cosine_schedule_is_torchs():
    keys = ["SOLVER.SCHED", "CosineAnnealingLR", "SOLVER.DELAY_EPOCHS", 2]
    solver = reidbridge.load_config(IDM, keys).SOLVER
    optimizer = torch.optim.SGD([torch.zeros(1)], 3.5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 8, 1e-7)
    for epoch in range(2, 10):
        assert learning_rate(solver, epoch, 0, 50) == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step(), schedule.step()


def test_fast_reids_hooks_and_frozen_layers(tmp_path):
    class Watch(HookBase):
        def before_step(self):
            stem.append(self.trainer.model.backbone.conv1.weight.sum().item())

    stem, keys = (
        [],
        TINY
        | {"OUTPUT_DIR": tmp_path, "MODEL.FREEZE_LAYERS": ["backbone"], "SOLVER.FREEZE_ITERS": 2},
    )
    trainer = reidbridge.SiteTrainer(
        reidbridge.load_config(IDM, [part for pair in keys.items() for part in pair])
    )
    trainer.register_hooks([Watch()])
    trainer.train()
    assert stem[0] == stem[1] == stem[2] != stem[3]
    assert len(trainer.step.optimizer.param_groups) == 1


@pytest.mark.parametrize("config", [IDM, KRC])
def test_bfloat16_follows_float32_with_float32_losses(config, tmp_path, monkeypatch):
    keys = {"SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 1, "CLUSTER.ORACLE": True}
    exact = records(train(config, tmp_path / "exact", keys), "total_loss")[-1]["total_loss"]
    monkeypatch.setattr(step, "reduced_precision", lambda *_: torch.bfloat16)
    reduced = records(train(config, tmp_path / "reduced", keys), "total_loss")[-1]["total_loss"]
    assert reduced != exact
    assert reduced == pytest.approx(exact, rel=0.05)
    assert torch.tensor(reduced).bfloat16().item() != reduced


@pytest.mark.slow
def test_a_compiled_backbone_is_whole_graphs_with_the_same_weights(tmp_path, monkeypatch):
    real = torch.compile
    monkeypatch.setattr(
        torch,
        "compile",
        lambda f, **options: real(f, backend="aot_eager", fullgraph=True, **options),
    )
    keys = {"SOLVER.MAX_EPOCH": 1, "SOLVER.OPT": "SGD"}  # Adam makes whole steps of rounding errors
    compiled = train(IDM, tmp_path / "compiled", keys | {"MODEL.COMPILE": True})
    plain = train(IDM, tmp_path / "plain", keys)
    assert saved(compiled)["model"].keys() == saved(plain)["model"].keys()
    assert_matches(records(compiled, "lr")[0]["total_loss"], records(plain, "lr")[0]["total_loss"])


def test_frozen_norms_train_in_the_backbone_and_are_refused_in_the_neck(tmp_path):
    assert "BN" in refusal(USL, tmp_path, {"MODEL.HEADS.NORM": "FrozenBN"})
    keys = {"MODEL.BACKBONE.NAME": "build_resnet_backbone", "MODEL.BACKBONE.NORM": "FrozenBN"}
    run = train(USL, tmp_path, keys | {"SOLVER.MAX_EPOCH": 1, "DATASETS.TESTS": []})
    assert not saved(run)["model"]["backbone.bn1.running_mean"].any()
