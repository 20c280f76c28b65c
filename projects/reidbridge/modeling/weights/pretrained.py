"""ImageNet weights for a backbone, from a file, a URL or the Hugging Face Hub."""

import logging
import math
import re
from pathlib import Path

import huggingface_hub
import torch
import torchvision
from fastreid.config import CfgNode
from fastreid.modeling.backbones.resnet import model_urls
from fastreid.modeling.backbones.vision_transformer import VisionTransformer, resize_pos_embed
from torch import nn

from reidbridge.errors import UserError
from reidbridge.modeling.weights.files import State, load_strictly, read_weight_file, tensors_in

logger = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HUB_FILE = "model.safetensors"
_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".tar", ".ckpt", ".safetensors")
# ImageNet's classifiers are left over, and non-local blocks start as the identity.
_OPTIONAL = ("fc.", "classifier.", "head.", "head_dist.", "dist_token", "pre_logits.", "NL_")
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
    state = tensors_in(read_weight_file(_local_file(source)))
    state = {_torchvision_name(name): value for name, value in state.items()}
    if isinstance(backbone, VisionTransformer):
        state |= _fitted_to_patches(state, backbone)
    load_strictly(backbone, state, source, lambda name: name.startswith(_OPTIONAL))
    logger.info("The backbone starts from %s.", source)


def _fitted_to_patches(state: State, backbone: VisionTransformer) -> State:
    """The tensors that fast-reid adapts: positions on a square grid, and a flat projection."""
    patches, fitted = backbone.patch_embed, {}
    positions = state.get("pos_embed")
    if positions is not None and positions.ndim == 3:
        if "dist_token" in state:  # DeiT's, which follows the class token
            positions = torch.cat([positions[:, :1], positions[:, 2:]], 1)
        cells = positions.shape[1] - 1
        # An equal count can be another grid: 14 × 14 and 28 × 7.
        if math.isqrt(cells) ** 2 == cells:
            positions = resize_pos_embed(
                positions.float(), backbone.pos_embed, patches.num_y, patches.num_x
            )
        fitted["pos_embed"] = positions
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
    file = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(file))
    return file
