import re
import urllib.error
from pathlib import Path

import fastreid.config
import fastreid.modeling
import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from fastreid.modeling.backbones.vision_transformer import VisionTransformer

from references import assert_matches
from reidbridge import UserError, load_config
from reidbridge.modeling.backbones.build import build_backbone
from reidbridge.modeling.teacher import build_model
from reidbridge.modeling.weights.files import read_weight_file, tensors_in
from reidbridge.modeling.weights.foreign import stem_pool_of
from reidbridge.modeling.weights.pretrained import load_pretrained, read_pretrained
from scores import assert_map_is_the_models, embedding_with
from support import IDM, KRC, refusal, saved, train

IMAGES = 255 * torch.rand(2, 3, 32, 16, generator=torch.Generator().manual_seed(0))


def with_trained_looking_norms(model):
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            for tensor in (module.running_var, module.weight):
                torch.nn.init.uniform_(tensor, 0.5, 1.5)
            torch.nn.init.normal_(module.running_mean, std=0.1)
    return model.eval()


@pytest.fixture(scope="module")
def imagenet():
    return with_trained_looking_norms(torchvision.models.resnet18())


def transformers_name(name):
    parts = {"conv": "convolution", "bn": "normalization"}
    if match := re.match(r"(conv|bn)1(\..*)", name):
        return f"resnet.embedder.embedder.{parts[match[1]]}{match[2]}"
    if match := re.match(r"layer(\d)\.(\d)\.(conv|bn|downsample\.)(\d)(\..*)", name):
        stage, block, kind, number, leaf = match.groups()
        inner = (
            f"layer.{int(number) - 1}.{parts[kind]}"
            if kind in parts
            else f"shortcut.{[*parts.values()][int(number)]}"
        )
        return f"resnet.encoder.stages.{int(stage) - 1}.layers.{block}.{inner}{leaf}"
    return name.replace("fc", "classifier.1")


@pytest.mark.parametrize("form", ["plain", "wrapped", "safetensors", "hub"])
def test_imagenet_weights_give_torchvisions_maps(imagenet, tmp_path, monkeypatch, form):
    state = imagenet.state_dict()
    source = file = tmp_path / ("w.pth" if form in ("plain", "wrapped") else "w.safetensors")
    if form == "plain":
        torch.save(state, file)
    elif form == "wrapped":
        torch.save({"epoch": 9, "state_dict": {f"module.{k}": v for k, v in state.items()}}, file)
    elif form == "safetensors":
        safetensors.torch.save_file(state, file)
    else:
        safetensors.torch.save_file({transformers_name(k): v for k, v in state.items()}, file)
        source = "microsoft/resnet-18"
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_download", lambda name, _: {source: file}[name]
        )
    backbone = build_backbone(load_config(IDM, ["MODEL.BACKBONE.PRETRAIN_PATH", source])).eval()
    expected = torch.nn.Sequential(*list(imagenet.children())[:-2])(IMAGES / 255)
    assert_matches(backbone(IMAGES / 255), expected)


@pytest.mark.parametrize("distilled", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(8, 2), (6, 4)])
def test_a_vits_positions_are_resized_to_the_crops_grid(tmp_path, distilled, rows, columns):
    small = {"embed_dim": 2, "depth": 1, "num_heads": 1, "stride_size": (16, 16)}
    state = VisionTransformer((64, 64), **small).state_dict()
    grid = torch.cartesian_prod(torch.arange(4.0), torch.arange(4.0))  # each cell's row and column
    state["pos_embed"] = torch.cat([torch.full((1 + distilled, 2), 9.0), grid])[None]
    if distilled:
        state |= {"dist_token": torch.ones(1, 1, 2), "head_dist.bias": torch.ones(5)}
    torch.save({"model": state}, tmp_path / "vit.pth")
    vit = VisionTransformer((16 * rows, 16 * columns), **small)
    cfg = load_config(IDM, ["MODEL.BACKBONE.PRETRAIN_PATH", tmp_path / "vit.pth"])
    load_pretrained(vit, cfg.MODEL.BACKBONE)
    centres = (((torch.arange(n) + 0.5) * 4 / n - 0.5).clamp(0, 3) for n in (rows, columns))
    expected = torch.cat([torch.full((1, 2), 9.0), torch.cartesian_prod(*centres)])
    assert_matches(vit.pos_embed[0], expected)


def test_a_deeper_networks_weights_are_not_half_loaded(imagenet, tmp_path):
    torch.save(imagenet.state_dict() | {"layer1.2.conv1.weight": torch.ones(1)}, tmp_path / "w.pth")
    with pytest.raises(UserError, match=r"1 left over: layer1\.2"):
        build_backbone(load_config(IDM, ["MODEL.BACKBONE.PRETRAIN_PATH", tmp_path / "w.pth"]))


@pytest.mark.parametrize("source", ["", "microsoft/resnet-18"])
def test_without_a_network_the_remedy_is_a_local_file(tmp_path, monkeypatch, source):
    def offline(*_):
        raise urllib.error.URLError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    keys = {"NAME": "build_resnet_backbone", "PRETRAIN": True, "PRETRAIN_PATH": source}
    message = refusal(IDM, tmp_path / "run", {f"MODEL.BACKBONE.{k}": v for k, v in keys.items()})
    assert "set MODEL.BACKBONE.PRETRAIN_PATH to the local" in message


def as_stock(state):
    return {"model": state, "epoch": 119, "metric": np.float32(0.9)}


def as_krcs_code(state):
    state = {re.sub(r"backbone\.|heads\.|(?<=bottleneck)\.0", "", k): v for k, v in state.items()}
    state["classifier.weight"] = state.pop("weight")
    return {"state_dict": {f"module.{k}": v for k, v in state.items()}, "mAP": np.float64(0.5)}


def as_idms_code(state):
    """Only the target branch holds the model's values."""
    theirs = {"module.idm1.adaptiveFC1.weight": torch.ones(8, 16)}
    for name, value in as_krcs_code(state)["state_dict"].items():
        name = re.sub(r"^module\.(?=conv1|bn1)", "module.conv.", name).replace(
            "bottleneck", "feat_bn"
        )
        owner, _, leaf = name.rpartition(".")
        if not re.search(r"bn\d?$|downsample\.1$", owner):
            theirs[name] = value
            continue
        for branch in ("S", "T") if ".conv." in name else ("S", "T", "mix"):
            theirs[f"{owner}.BN_{branch}.{leaf}"] = value if branch == "T" else value + 1
    return {"state_dict": theirs, "epoch": 50, "best_mAP": np.float64(0.8)}


def as_idms_baseline(state):
    """Its backbone is a Sequential of the stem's four modules and the four stages."""
    places = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5, "layer3": 6, "layer4": 7}
    names = {part: f"base.{place}" for part, place in places.items()} | {"bottleneck": "feat_bn"}
    theirs = {}
    for name, value in as_krcs_code(state)["state_dict"].items():
        _, part, rest = name.split(".", 2)
        theirs[f"module.{names.get(part, part)}.{rest}"] = value
    return {"state_dict": theirs}


@pytest.mark.parametrize("form", [as_stock, as_idms_code, as_idms_baseline, as_krcs_code])
@pytest.mark.parametrize("config", [IDM, KRC])
def test_other_programs_checkpoints_give_their_own_embeddings(tmp_path, form, config):
    keys = ["MODEL.BACKBONE.NAME", "tiny_resnet", "MODEL.HEADS.WITH_BNNECK", True]
    keys += ["MODEL.HEADS.POOL_LAYER", "GlobalAvgPool", "MODEL.BACKBONE.PRETRAIN", False]
    cfg = fastreid.config.get_cfg()
    cfg.merge_from_list([*keys, "MODEL.DEVICE", "cpu", "MODEL.BACKBONE.FEAT_DIM", 24])
    stock = with_trained_looking_norms(fastreid.modeling.build_model(cfg))
    torch.save(form(stock.state_dict()), tmp_path / "theirs.pth")

    model = build_model(load_config(config, [*keys, "MODEL.BACKBONE.STEM_POOL", "fastreid"])).eval()
    state = tensors_in(read_weight_file(tmp_path / "theirs.pth"))
    assert stem_pool_of(state) == ("torchvision" if "idm" in form.__name__ else "fastreid")
    model.load_weights(state, "theirs")
    assert_matches(model(IMAGES), stock(IMAGES.clone()))
    theirs = {"MODEL.WEIGHTS": tmp_path / "theirs.pth"}
    assert_map_is_the_models(train(config, tmp_path / "trained", theirs), "small/market")
    theirs |= {"MODEL.HEADS.POOL_LAYER": "GlobalAvgPool", "MODEL.BACKBONE.STEM_POOL": "fastreid"}
    scored = train(config, tmp_path / "scored", theirs, "--eval-only")
    assert_map_is_the_models(scored, "small/market", embedding_with(model))


def test_one_methods_model_starts_the_other_without_pretrained_weights(idm_run, krc_run, tmp_path):
    for name, config, run in (("a", KRC, idm_run), ("b", IDM, krc_run)):
        keys = {"MODEL.WEIGHTS": run / "model_final.pth", "MODEL.BACKBONE.PRETRAIN": True}
        assert "Loaded" in (train(config, tmp_path / name, keys) / "log.txt").read_text()


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("flags", [[], ["--eval-only"]])
def test_unusable_weights_are_refused_and_nothing_is_executed(idm_run, tmp_path, flags):
    content = saved(idm_run)["model"]
    torch.save({"model": content, "extra": Touches(tmp_path / "ran")}, tmp_path / "code.pth")
    torch.save({"encoder.weight": torch.ones(3)}, tmp_path / "other.pth")
    torch.save(content | {"backbone.conv1.weight": torch.ones(3)}, tmp_path / "wider.pth")
    torch.save(saved(idm_run) | {"format_version": 99}, tmp_path / "future.pth")
    (tmp_path / "cut.pth").write_bytes((idm_run / "model_final.pth").read_bytes()[:20_000])
    causes = {
        "code": "Nothing in it was executed",
        "other": "do not fit",
        "wider": "1 of another shape: backbone.conv1.weight",
        "future": "Upgrade reidbridge",
        "cut": "truncated",
        "absent": "no weights file",
    }
    for name, cause in causes.items():
        assert cause in refusal(
            IDM, tmp_path / "run", {"MODEL.WEIGHTS": tmp_path / f"{name}.pth"}, *flags
        )
    assert not (tmp_path / "ran").exists()


def test_scoring_needs_weights_and_their_own_architecture(idm_run, tmp_path):
    assert "MODEL.WEIGHTS" in refusal(IDM, tmp_path, {}, "--eval-only")
    keys = {"MODEL.WEIGHTS": idm_run / "model_final.pth", "MODEL.BACKBONE.STEM_POOL": "fastreid"}
    assert "STEM_POOL was 'torchvision'" in refusal(IDM, tmp_path, keys, "--eval-only")


def test_two_addresses_with_one_file_name_are_two_files(tmp_path, monkeypatch):
    def download(url, file):
        safetensors.torch.save_file({"weight": torch.tensor(len(url))}, file)

    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    monkeypatch.setattr(torch.hub, "get_dir", lambda: tmp_path)
    for url in ("https://a.test/m.safetensors", "https://a.test/b/m.safetensors?download=true"):
        assert read_pretrained(url)["weight"] == len(url)
