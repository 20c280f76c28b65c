"""reidbridge's parts in fast-reid's hands, beyond what docs/fast-reid.md runs."""

import shutil

import pytest
import torch
from fastreid.config import get_cfg
from fastreid.data import build_reid_test_loader, build_reid_train_loader
from fastreid.engine import DefaultTrainer, hooks
from fastreid.evaluation import ReidEvaluator, inference_on_dataset
from fastreid.modeling import build_model
from fastreid.utils.checkpoint import Checkpointer
from fastreid.utils.events import JSONWriter

import reidbridge
from reidbridge import UserError
from support import IDM, KRC, ROOT, TINY, results, succeeds

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
BASE = "configs/Base.yml"
DATA = {"DATASETS.NAMES": ("small/viper",), "MODEL.HEADS.NUM_CLASSES": 8}


def pairs(keys):
    return [part for pair in (TINY | keys).items() for part in pair]


def stock_config(file, keys):
    cfg = get_cfg()
    reidbridge.add_reidbridge_config(cfg)
    cfg.merge_from_file(str(ROOT / file))
    cfg.merge_from_list(pairs(keys))
    return cfg


@pytest.mark.parametrize("file", [IDM, KRC, "configs/Stream/market_cuhk03_msmt.yml"])
def test_a_shipped_config_merges_to_the_same_values(file):
    assert stock_config(file, {}) == reidbridge.load_config(file, pairs({}))


@pytest.mark.parametrize("cameras", [True, False])
def test_a_pair_is_scored_to_our_own_figure(stream_run, site, tmp_path, cameras):
    for number, file in enumerate([] if cameras else sorted(site.glob("*/*"))):
        (file.parent / file.name[:4]).mkdir(exist_ok=True)
        file.rename(file.parent / file.name[:4] / f"{number}.jpg")
    weights = ["MODEL.WEIGHTS", stream_run / "model_0000012.pth", "OUTPUT_DIR", tmp_path / "ours"]
    succeeds("train", "--eval-only", *weights, "DATASETS.TESTS", site)
    (ours,) = (s for name, s in results(tmp_path / "ours")["datasets"].items() if name == str(site))
    assert ours["same_camera_rule"] == cameras

    cfg = stock_config(stream_run / "config.yaml", {})
    loader, queries = build_reid_test_loader(cfg, dataset_name=str(site), num_workers=0)
    model = reidbridge.load_model(weights[1])
    theirs = inference_on_dataset(model, loader, ReidEvaluator(cfg, queries))
    assert theirs["mAP"] == pytest.approx(ours["mAP"], abs=0.01)


def test_the_default_trainer_trains_the_baseline(tmp_path):
    keys = {"DATASETS.NAMES": ("small/viper",), "DATASETS.TESTS": ("small/viper",)}
    keys |= {"OUTPUT_DIR": str(tmp_path), "SOLVER.MAX_EPOCH": 1, "SOLVER.IMS_PER_BATCH": 16}
    trainer = DefaultTrainer(stock_config(BASE, keys))
    before = {name: value.clone() for name, value in trainer.model.named_parameters()}
    trainer.train()
    moved = {
        name for name, value in trainer.model.named_parameters() if (value != before[name]).any()
    }
    assert moved == {
        name for name, value in trainer.model.named_parameters() if value.requires_grad
    }
    assert trainer.storage.latest().keys() >= {"loss_cls", "loss_triplet", "mAP"}


def losses(*names):
    return {"MODEL.LOSSES.NAME": ("CrossEntropyLoss", *names)}


@pytest.mark.parametrize(
    ("file", "keys", "remedy"),
    [
        (IDM, {}, "SiteTrainer, or join two batches"),
        (BASE, {"MODEL.BN.PER_DOMAIN": True}, "SiteTrainer, or join two batches"),
        (BASE, losses("XBMLoss"), "SiteTrainer, or call the model's start_site"),
        (BASE, losses("CameraProxyLoss"), "SiteTrainer, or call the model's relabel"),
        (BASE, losses("MeanLogitsLoss"), "needs a teacher"),
        (BASE, {"MODEL.HEADS.NUM_CLASSES": 0}, "Set MODEL.HEADS.NUM_CLASSES"),
        (BASE, {"MODEL.BN.GROUP_SIZE": 5}, "GROUP_SIZE must divide the 32"),
        (BASE, losses("XBMLoss") | {"MODEL.META_ARCHITECTURE": "Baseline"}, "ignore XBMLoss"),
        (IDM, losses() | {"MODEL.META_ARCHITECTURE": "Baseline"}, "PER_DOMAIN, STEM_POOL"),
    ],
)
def test_what_would_sit_idle_is_refused_with_what_to_use(file, keys, remedy):
    cfg = stock_config(file, DATA | keys)
    with pytest.raises(UserError, match=remedy):
        build_model(cfg)(next(iter(build_reid_train_loader(cfg))))


def test_a_config_without_our_keys_is_refused():
    cfg = get_cfg()
    cfg.MODEL.META_ARCHITECTURE = "IDM"
    with pytest.raises(UserError, match="add_reidbridge_config"):
        build_model(cfg)


def test_the_checkpointer_drops_no_tensor(idm_run, krc_run):
    stock = {"MODEL.META_ARCHITECTURE": "Baseline", "MODEL.BACKBONE.FEAT_DIM": 24}
    theirs, ours = build_model(stock_config(BASE, stock)), build_model(stock_config(BASE, {}))
    with pytest.raises(UserError, match="export --for fastreid"):
        Checkpointer(theirs).load(str(idm_run / "model_final.pth"))
    with pytest.raises(UserError, match="load_model"):
        Checkpointer(ours).load(str(krc_run / "model_final.pth"))
    Checkpointer(ours).load(str(idm_run / "model_final.pth"))  # whose norms have more domains
    expected = reidbridge.load_model(idm_run).backbone.bn1.running_mean[1:]
    assert torch.equal(ours.backbone.bn1.running_mean, expected)


def test_hooks_count_through_a_stream_and_a_resume(krc_run, tmp_path):
    run, seen = shutil.copytree(krc_run, tmp_path / "run"), []
    watch = hooks.CallbackHook(
        after_epoch=lambda t: seen.append((t.epoch, t.max_epoch, t.iter, t.max_iter))
    )
    trainer = reidbridge.KRCTrainer(
        reidbridge.load_config(KRC, pairs({"OUTPUT_DIR": run, "SOLVER.MAX_EPOCH": 4}))
    )
    trainer.register_hooks([watch])
    trainer.train(resume=True)
    assert seen == [(6, 8, 14, 16), (7, 8, 16, 16)]


def test_hooks_that_would_fight_the_trainer_are_refused(tmp_path):
    trainer = reidbridge.SiteTrainer(reidbridge.load_config(IDM, pairs({"OUTPUT_DIR": tmp_path})))
    writer = JSONWriter(str(tmp_path / "metrics.json"))
    for hook, remedy in (
        (hooks.LayerFreeze(None, [], 1), "MODEL.FREEZE_LAYERS"),
        (hooks.PeriodicWriter([writer]), "another file"),
    ):
        with pytest.raises(UserError, match=remedy):
            trainer.register_hooks([hook])
    writer.close()
