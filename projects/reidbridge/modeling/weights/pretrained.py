"""Pretrained weights for a backbone, from a file, a URL or the Hugging Face Hub."""

import hashlib
import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import huggingface_hub
import torch
import torch.nn.functional as F
import torchvision
from fastreid.config import CfgNode
from fastreid.modeling.backbones.resnet import model_urls
from fastreid.modeling.backbones.vision_transformer import VisionTransformer
from torch import Tensor, nn

from reidbridge.errors import UserError
from reidbridge.modeling.weights.files import (
    State,
    load_strictly,
    member_state,
    read_weight_file,
    tensors_in,
)

logger = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HUB_FILE = "model.safetensors"
_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".tar", ".ckpt", ".safetensors")
# Classifiers and other heads are left over, and non-local blocks start as the identity.
LEFT_OVER = (
    "fc.",
    "classifier.",
    "head.",
    "head_dist.",
    "dist_token",
    "pre_logits.",
    "gem.",
    "NL_",
)
# Where MoCo (LUPerson), DINO (TransReID-SSL) and TransReID keep the backbone.
_CONTAINERS = ("encoder_q", "backbone", "base")
_ASPECTS = (1, 2, 3)  # height over width
_TRANSFORMERS_NAMES = [
    (r"^resnet\.", ""),
    (r"^embedder\.embedder\.convolution", "conv1"),
    (r"^embedder\.embedder\.normalization", "bn1"),
    (r"^encoder\.stages\.(\d)\.layers", lambda match: f"layer{int(match[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"layer\.(\d)\.convolution", lambda match: f"conv{int(match[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda match: f"bn{int(match[1]) + 1}"),
]


def load_pretrained(backbone: nn.Module, options: CfgNode) -> None:
    """Load what MODEL.BACKBONE (`options`) names."""
    source = options.PRETRAIN_PATH or _default_url(options)
    state = read_pretrained(source)
    if isinstance(backbone, VisionTransformer):
        state |= _fitted_to_patches(state, backbone)
    load_strictly(backbone, state, source, lambda name: name.startswith(LEFT_OVER))


def read_pretrained(source: str) -> State:
    """The backbone's tensors in a file, URL or Hub model, under torchvision's or timm's names."""
    content = read_weight_file(_local_file(source))
    state = tensors_in(content.get("teacher", content))
    logger.info("The backbone starts from %s.", source)
    inner = next(filter(None, (member_state(state, name) for name in _CONTAINERS)), state)
    return {_torchvision_name(name): value for name, value in inner.items()}


def fitted_positions(
    positions: Tensor, tokens: int, grid: Sequence[int], mode: str = "bilinear"
) -> Tensor:
    """[1, tokens + cells, D] positions on another grid, from a square one or a person's.

    fast-reid resizes them bilinearly, and timm bicubically with antialiasing.
    """
    if positions.ndim != 3:
        return positions
    cells = positions.shape[1] - tokens
    for aspect in _ASPECTS:
        if (across := math.isqrt(cells // aspect)) ** 2 * aspect == cells:
            table = positions[:, tokens:].float().mT.unflatten(2, (-1, across))
            resized = F.interpolate(table, tuple(grid), mode=mode, antialias=mode == "bicubic")
            return torch.cat([positions[:, :tokens], resized.flatten(2).mT], 1)
    return positions


def _fitted_to_patches(state: State, backbone: VisionTransformer) -> State:
    """The tensors that fast-reid adapts: the positions, and a flat projection."""
    patches, fitted = backbone.patch_embed, {}
    positions = state.get("pos_embed")
    if positions is not None and positions.ndim == 3:
        if "dist_token" in state:  # DeiT's, which follows the class token
            positions = torch.cat([positions[:, :1], positions[:, 2:]], 1)
        fitted["pos_embed"] = fitted_positions(positions, 1, (patches.num_y, patches.num_x))
    projection = state.get(name := "patch_embed.proj.weight")
    if projection is not None and projection.shape == patches.proj.weight.flatten(1).shape:
        fitted[name] = projection.reshape(patches.proj.weight.shape)
    return fitted


def _torchvision_name(name: str) -> str:
    for pattern, replacement in _TRANSFORMERS_NAMES:
        name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
    return name


def _default_url(options: CfgNode) -> str:
    variant = "se_" * options.WITH_SE + "ibn_" * options.WITH_IBN
    if options.NAME != "build_resnet_backbone" or variant + options.DEPTH not in model_urls:
        raise UserError(
            f"No ImageNet weights are known for this {options.NAME}.\n"
            "Set MODEL.BACKBONE.PRETRAIN_PATH, or MODEL.BACKBONE.PRETRAIN False."
        )
    if variant:
        return model_urls[variant + options.DEPTH]
    # The same tensors as at fast-reid's addresses, in a format that loads without pickled code.
    name = f"resnet{options.DEPTH.removesuffix('x')}"
    return torchvision.models.get_model_weights(name)["IMAGENET1K_V1"].url


def _local_file(source: str) -> Path:
    path = Path(source).expanduser()
    if path.exists():
        return path / _HUB_FILE if path.is_dir() else path
    try:
        if source.startswith(("https://", "http://")):
            return _download(source)
        if _HUB_NAME.fullmatch(source) and not source.endswith(_FILE_SUFFIXES):
            return Path(huggingface_hub.hf_hub_download(source, _HUB_FILE))
    except Exception as error:  # urllib, httpx and the Hub share no base class
        raise UserError(
            f"Cannot download the pretrained weights {source}: {str(error).partition(chr(10))[0]}\n"
            "Fetch them elsewhere and set MODEL.BACKBONE.PRETRAIN_PATH to the local .pth or "
            ".safetensors file."
        ) from error
    raise UserError(f"MODEL.BACKBONE.PRETRAIN_PATH: there is no file {path}.")


def _download(url: str) -> Path:
    """Cached by the whole address, under a name that keeps the file's ending."""
    name = f"{hashlib.sha256(url.encode()).hexdigest()[:16]}-{Path(urlsplit(url).path).name}"
    file = Path(torch.hub.get_dir(), "checkpoints", name)
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(file))
    return file
