"""timm's models, OSNet and fast-reid's ViT, with their weights."""

import argparse

import pytest
import safetensors.torch
import timm
import torch
import torchvision
from torch import nn

import reidbridge
from reidbridge import UserError, load_config
from reidbridge.modeling.backbones.build import build_backbone
from reidbridge.modeling.backbones.stages import checked_stages
from reidbridge.modeling.layers.norm import DomainNorm
from reidbridge.modeling.teacher import build_model
from support import (
    IDM,
    STREAM,
    USL,
    arguments,
    completes,
    last_periodic,
    refuses,
    start,
    succeeds,
    train,
)

NAME, PATH = "MODEL.BACKBONE.NAME", "MODEL.BACKBONE.PRETRAIN_PATH"
VIT, MOBILE = "timm/test_vit", "timm/test_efficientnet"
SIZE = {"INPUT.SIZE_TRAIN": [64, 32], "INPUT.SIZE_TEST": [64, 32]}
OSNET = {NAME: "build_osnet_backbone", "MODEL.BACKBONE.DEPTH": "x0_25"}


def config(keys):
    keys = SIZE | {"MODEL.BACKBONE.PRETRAIN": PATH in keys} | keys
    return load_config(IDM, [word for pair in keys.items() for word in pair])


def pixels():
    return 255 * torch.rand(4, 3, 64, 32, generator=torch.Generator().manual_seed(0))


def maps_of(keys):
    cfg = config(keys)
    mean, std = (torch.tensor(v).view(3, 1, 1) for v in (cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD))
    return build_backbone(cfg).eval()((pixels() - mean) / std)


def as_timm_feeds(network):
    mean, std = (torch.tensor(network.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    return (pixels() / 255 - mean) / std


def trained(network):
    """With norms that are not the identity, in evaluation mode."""
    torch.manual_seed(0)
    for _ in range(2):
        network(torch.randn(4, 3, 64, 32))
    return network.eval()


@pytest.mark.parametrize(
    ("keys", "stages"),
    [
        ({NAME: "timm/test_resnet"}, 5),
        ({NAME: MOBILE}, 6),
        ({NAME: "timm/test_convnext"}, 5),
        ({NAME: "timm/regnetx_002"}, 5),
        ({NAME: "timm/swin_tiny_patch4_window7_224"}, 5),
        ({NAME: VIT}, 7),
        ({NAME: VIT, "MODEL.BACKBONE.WITH_IBN": True}, 7),
        (OSNET, 4),
        ({NAME: "build_vit_backbone", "MODEL.BACKBONE.DEPTH": "small"}, 9),
    ],
    ids=str,
)
def test_the_mixer_goes_after_a_stage_or_block(keys, stages):
    assert len(checked_stages(build_backbone(config(keys)), (64, 32))) == stages
    for stage in (0, stages - 1):
        model = build_model(config(keys | {"MODEL.IDM.STAGE": stage, "MODEL.BN.GROUP_SIZE": 0}))
        maps, factors = model.encode(model.normalise(pixels()), reference=True)
        assert (len(maps), factors.shape) == (6, (2, 2))
        domains = {m.domains for m in model.backbone.modules() if isinstance(m, DomainNorm)}
        assert domains <= ({2, 3} if stage == 0 else {2})
        assert not any(isinstance(module, nn.BatchNorm2d) for module in model.modules())


@pytest.mark.parametrize("name", [MOBILE, "timm/test_resnet", "timm/test_convnext"])
def test_timms_weights_give_timms_maps(name, tmp_path):
    theirs = trained(timm.create_model(name.removeprefix("timm/")))
    safetensors.torch.save_file(theirs.state_dict(), file := tmp_path / "model.safetensors")
    expected = theirs.forward_features(as_timm_feeds(theirs))
    torch.testing.assert_close(maps_of({NAME: name, PATH: file}), expected, atol=1e-4, rtol=1e-3)


def test_the_hubs_weights_are_those_of_the_name_not_of_the_shipped_config(monkeypatch, tmp_path):
    asked, file = [], tmp_path / "model.safetensors"
    safetensors.torch.save_file(timm.create_model("test_vit").state_dict(), file)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *a: asked.append(a) or file)
    assert maps_of({NAME: VIT, "MODEL.BACKBONE.PRETRAIN": True}).shape == (4, 64, 1, 1)
    assert asked == [("timm/test_vit.r160_in1k", "model.safetensors")]
    with pytest.raises(UserError, match="do not fit"):
        maps_of({NAME: MOBILE, PATH: file})


def test_dinos_layout_with_a_persons_grid(tmp_path):
    """As TransReID-SSL stores it."""
    theirs = timm.create_model("test_vit", img_size=(64, 32), num_classes=0).eval()
    teacher = {f"backbone.{name}": value for name, value in theirs.state_dict().items()}
    content = {
        "teacher": teacher | {"head.last.weight": torch.ones(1)},
        "args": argparse.Namespace(),
    }
    torch.save(content, file := tmp_path / "checkpoint.pth")
    expected = theirs(as_timm_feeds(theirs))
    torch.testing.assert_close(maps_of({NAME: VIT, PATH: file}).flatten(1), expected)
    taller = build_backbone(config({NAME: VIT, PATH: file, "INPUT.SIZE_TRAIN": [96, 32]}))
    assert taller.network.pos_embed.shape[1] == 1 + 6 * 2
    resized = timm.layers.resample_abs_pos_embed(theirs.pos_embed, [6, 2], [4, 2])
    torch.testing.assert_close(taller.network.pos_embed, resized)
    with pytest.raises(UserError, match=r"SIZE_TRAIN .\[64, 32\]"):
        maps_of({NAME: VIT, PATH: file, "INPUT.SIZE_TRAIN": [64, 36]})
    torch.save(theirs.state_dict() | {"pos_embed": torch.ones(1, 1 + 21 * 10, 64)}, file)
    with pytest.raises(UserError, match="overlapping patches"):
        maps_of({NAME: VIT, PATH: file})


def test_stripes_are_the_means_of_the_last_kept_blocks_rows_of_patches():
    keys = {NAME: VIT, "MODEL.BACKBONE.BLOCKS": 2, "MODEL.BACKBONE.STRIPES": 2}
    backbone, images = build_backbone(config(keys)).eval(), torch.randn(3, 3, 64, 32)
    whole = timm.create_model("test_vit", img_size=(64, 32), num_classes=0).eval()
    whole.load_state_dict(backbone.network.state_dict(), strict=False)
    (maps, token), *_ = whole.get_intermediate_layers(
        backbone.inputs(images), [1], True, True, True
    )
    expected = torch.cat([token[:, 0], maps[:, :, :2].mean((2, 3)), maps[:, :, 2:].mean((2, 3))], 1)
    torch.testing.assert_close(backbone(images).flatten(1), expected)


@pytest.mark.parametrize("version", [1, 2])
def test_a_register_is_no_class_token_except_in_a_model_that_was_trained_so(version):
    keys = {NAME: "timm/vit_wee_patch16_reg1_gap_256", "VERSION": version}
    backbone, images = build_backbone(config(keys)).eval(), torch.randn(2, 3, 64, 32)
    tokens = backbone.network.forward_features(backbone.inputs(images))
    expected = tokens[:, 0] if version == 1 else backbone.network.pool(tokens)
    torch.testing.assert_close(backbone(images).flatten(1), expected)


@pytest.mark.slow
def test_the_site_recipe_trains_its_vit_by_stage_and_exports_in_8_bits(site, guide, tmp_path):
    keys = {NAME: VIT, "MODEL.BACKBONE.STRIPES": 2, "SOLVER.LAYER_DECAY": 0.5, "MODEL.GUIDE": guide}
    run = train(USL, tmp_path / "run", SIZE | keys)
    trained = {
        name.split(".")[3] for name in last_periodic(run)["solver"]["optimizer"] if "blocks" in name
    }
    assert trained == {"3", "4", "5"}  # at 0.25, 0.5 and 1 of the rate
    succeeds("export", run, "--int8", site / "bounding_box_train", "-o", tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < (run / "model_final.pth").stat().st_size / 2


@pytest.mark.parametrize("length", [1, 10])
def test_mocos_layout_and_filters_that_are_too_long(length, tmp_path):
    """As LUPerson stores it, and as timm's a1_in1k weights are."""
    theirs = torchvision.models.resnet18()
    for parameter in (p for p in theirs.parameters() if p.ndim == 4):
        parameter.data *= length / parameter.flatten(1).square().sum(1).mean().sqrt()
    state = trained(theirs).state_dict()
    both = {f"module.encoder_{side}.{name}": state[name] for side in "qk" for name in state}
    torch.save({"state_dict": both | {"module.queue": torch.ones(2)}}, file := tmp_path / "m.pth")
    ours, images = build_backbone(config({PATH: file})).eval(), torch.randn(2, 3, 64, 32)
    expected = nn.Sequential(*list(theirs.children())[:-2])(images)
    assert (ours(images) - expected).norm() < 1e-5 * expected.norm()
    assert ours.layer3[0].conv1.weight.flatten(1).norm(dim=1).mean().item() == pytest.approx(
        1, abs=0.01
    )


def test_a_misspelt_model_gets_the_nearest_name():
    with pytest.raises(UserError, match="Did you mean resnet18"):
        maps_of({NAME: "timm/resnet_18"})


@pytest.mark.parametrize("keys", [{NAME: VIT}, {NAME: MOBILE}, OSNET], ids=str)
@pytest.mark.slow
def test_each_family_streams_and_exports(keys, site, tmp_path):
    brief = {"SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 1, "DATASETS.TARGETS": "small/market"}
    run = train(STREAM, tmp_path / "run", SIZE | keys | brief | {"KRC.PER_SITE": []})
    succeeds("export", run, "-o", tmp_path / "model.onnx")
    crops = sorted((site / "query").iterdir())
    exported, trained = (reidbridge.Embedder(m)(crops) for m in (tmp_path / "model.onnx", run))
    assert abs(exported - trained).max() < 1e-4
    if keys[NAME].startswith("timm/"):
        assert "ONNX" in refuses("export", run, "--for", "fastreid", "-o", tmp_path / "stock.pth")


@pytest.mark.parametrize("name", [VIT, MOBILE])
@pytest.mark.slow
def test_two_processes_take_the_step_of_one(name, tmp_path):
    keys = SIZE | {NAME: name, "SOLVER.OPT": "SGD", "SOLVER.MAX_EPOCH": 1}
    completes(start(arguments(IDM, tmp_path / "two", keys, "--num-gpus", 2)))
    two, one = last_periodic(tmp_path / "two"), last_periodic(train(IDM, tmp_path / "one", keys))
    torch.testing.assert_close(two["model"], one["model"], atol=2e-3, rtol=1e-3)
