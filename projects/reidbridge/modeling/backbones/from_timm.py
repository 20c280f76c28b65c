"""Any of timm's models as a backbone: MODEL.BACKBONE.NAME timm/NAME."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import timm
import torch
import torch.nn.functional as F
from fastreid.config import CfgNode
from fastreid.layers import IBN
from timm.layers import BatchNormAct2d
from timm.models import VisionTransformer
from torch import Tensor, nn

from reidbridge.errors import UserError, suggest
from reidbridge.modeling.backbones.stages import Call, Stages, called_in_turn, stages_of
from reidbridge.modeling.weights.files import State, load_strictly
from reidbridge.modeling.weights.pretrained import LEFT_OVER, fitted_positions, read_pretrained

_STEM_CHANNELS = 64


class TimmBackbone(nn.Module):
    """[N, 3, H, W], normalised by MODEL.PIXEL_MEAN and PIXEL_STD, to [N, C, h, w] maps.

    A transformer's map is 1×1: its class token, or else the mean of its patches. With
    MODEL.BACKBONE.STRIPES, the mean patch of each stripe follows in the channels.
    """

    network: Any

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        options, size = cfg.MODEL.BACKBONE, tuple(cfg.INPUT.SIZE_TRAIN)
        self.network = _created(options.NAME.removeprefix("timm/"), size)
        if options.WITH_IBN:
            self.network.patch_embed = _ConvolutionStem(self.network)
        if options.PRETRAIN:
            _check_whole_patches(self.network, size)
            self._load(options.PRETRAIN_PATH or self._hub_name(options.NAME))
        if options.BLOCKS or options.STRIPES:
            _check_vit(self.network, options)
            self.network.blocks = self.network.blocks[: options.BLOCKS or None]
        _separate_activations(self.network)
        self.inputs = _Renormalise(cfg, self.network.pretrained_cfg)
        self.size, self.channel_axis = size, 1
        with torch.no_grad():
            features = self.network.eval().forward_features(torch.zeros(1, 3, *size))
        self.pools_itself = features.ndim == 3
        if self.pools_itself or getattr(self.network, "output_fmt", "NCHW") == "NHWC":
            self.channel_axis = -1
        prefix_tokens = getattr(self.network, "num_prefix_tokens", 0)
        # Models of config version 1 were trained on their first token, even if that is a register.
        first = getattr(self.network, "cls_token", True) is not None or cfg.VERSION == 1
        self.as_maps: nn.Module = _AsMaps(self.channel_axis, prefix_tokens, first)
        if options.STRIPES:
            self.as_maps = _WithStripes(self.as_maps, self.network.patch_embed, options.STRIPES)
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        return self.as_maps(self.network.forward_features(self.inputs(images)))

    def _hub_name(self, name: str) -> str:
        if not (found := self.network.pretrained_cfg.get("hf_hub_id")):
            raise UserError(
                f"timm has no weights for {name}.\n"
                "Set MODEL.BACKBONE.PRETRAIN_PATH, or MODEL.BACKBONE.PRETRAIN False."
            )
        return found

    def _load(self, source: str) -> None:
        """Strictly, which timm's own loader is not once the classifier is left out."""
        network, state = self.network, read_pretrained(source)
        if isinstance(network, VisionTransformer) and "pos_embed" in state:
            tokens = 0 if network.no_embed_class else network.num_prefix_tokens
            grid = network.patch_embed.grid_size
            state["pos_embed"] = fitted_positions(state["pos_embed"], tokens, grid, "bicubic")
        heads = network.pretrained_cfg.get("classifier") or ()
        left_over = (*LEFT_OVER, *([heads] if isinstance(heads, str) else heads))
        try:
            state = _converted(state, network)
        except RuntimeError as error:
            raise UserError(
                f"The weights in {source} do not fit the model: {error}.\nTheir positions may be "
                "for overlapping patches or further tokens, as TransReID's and PASS's are."
            ) from error
        load_strictly(network, state, source, lambda name: name.startswith(left_over))


def _created(name: str, size: tuple[int, ...]) -> Any:
    try:
        known = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # the model is known, but not these weights
        known = None
    if known is None:
        names = [*timm.list_models(), *timm.list_pretrained()]
        raise UserError(f"MODEL.BACKBONE.NAME: timm has no {name!r}. {suggest(name, names)}")
    sized: dict[str, Any] = {"img_size": size} if known.fixed_input_size else {}
    try:
        return timm.create_model(name, num_classes=0, **sized)
    except (AssertionError, TypeError, ValueError) as error:
        raise UserError(f"timm cannot build {name} for INPUT.SIZE_TRAIN {size}: {error}") from error


def _check_whole_patches(network: nn.Module, size: tuple[int, ...]) -> None:
    if isinstance(network, VisionTransformer) and hasattr(network.patch_embed, "patch_size"):
        patch = network.patch_embed.patch_size
        whole = [max(1, round(side / step)) * step for side, step in zip(size, patch, strict=True)]
        if whole != list(size):
            raise UserError(
                f"Patches of {patch[0]}×{patch[1]} would leave out the edge of each {size[0]}×"
                f'{size[1]} crop.\nSet INPUT.SIZE_TRAIN "{whole}".'
            )


def _check_vit(network: Any, options: CfgNode) -> None:
    if not isinstance(network, VisionTransformer):
        raise UserError("MODEL.BACKBONE.BLOCKS and STRIPES are for plain ViTs. Set both to 0.")
    if len(network.blocks) < options.BLOCKS:
        raise UserError(f"MODEL.BACKBONE.BLOCKS: {options.NAME} has only {len(network.blocks)}.")


def _converted(state: State, network: nn.Module) -> State:
    """By the family's own function, which renames tensors and resizes tables of positions."""
    convert = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    return convert(state, network) if convert else state


def _separate_activations(root: nn.Module) -> None:
    """timm fuses an activation into some norms, which domain norms will replace."""
    for parent in list(root.modules()):
        for name, child in parent.named_children():
            if isinstance(child, BatchNormAct2d):
                plain = nn.BatchNorm2d(child.num_features, child.eps, child.momentum)
                plain.load_state_dict(child.state_dict(), strict=False)
                setattr(parent, name, nn.Sequential(plain, child.drop, child.act))


class _Renormalise(nn.Module):
    """To the scaling that the weights were trained with."""

    scale: Tensor
    shift: Tensor

    def __init__(self, cfg: CfgNode, trained: dict[str, Any]) -> None:
        super().__init__()
        given = cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD, trained["mean"], trained["std"]
        mean, std, own_mean, own_std = torch.tensor(given).float()[:, :, None, None]
        self.register_buffer("scale", std / 255 / own_std)
        self.register_buffer("shift", (mean / 255 - own_mean) / own_std)

    def forward(self, images: Tensor) -> Tensor:
        return images * self.scale + self.shift


class _AsMaps(nn.Module):
    def __init__(self, channel_axis: int, prefix_tokens: int, takes_first: bool) -> None:
        super().__init__()
        self.takes_first = takes_first and prefix_tokens > 0
        self.channel_axis, self.prefix_tokens = channel_axis, prefix_tokens

    def forward(self, features: Tensor) -> Tensor:
        if features.ndim == 4:
            return features.movedim(self.channel_axis, 1)
        whole = features[:, 0] if self.takes_first else features[:, self.prefix_tokens :].mean(1)
        return whole[:, :, None, None]


class _WithStripes(nn.Module):
    """[N, tokens, C] to [N, (1 + stripes) C, 1, 1]."""

    means: Tensor  # [stripes, patches]

    def __init__(self, whole: nn.Module, patches: Any, stripes: int) -> None:
        super().__init__()
        self.whole = whole
        each = torch.eye(math.prod(patches.grid_size)).unflatten(1, patches.grid_size)
        self.register_buffer("means", F.adaptive_avg_pool2d(each, (stripes, 1))[..., 0].T, False)

    def forward(self, tokens: Tensor) -> Tensor:
        stripes = self.means @ tokens[:, -self.means.shape[1] :]
        return torch.cat([self.whole(tokens), stripes.flatten(1)[:, :, None, None]], 1)


class _ConvolutionStem(nn.Module):
    """Patches from IBN convolutions, as in TransReID-SSL (Luo et al., 2021) and its weights."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        if not isinstance(network, VisionTransformer):
            raise UserError("Among timm's models, MODEL.BACKBONE.WITH_IBN is for plain ViTs only.")
        plain: Any = network.patch_embed
        self.grid_size, self.flatten, width = plain.grid_size, plain.flatten, _STEM_CHANNELS
        norms = IBN(width, "BN"), IBN(width, "BN"), nn.BatchNorm2d(width)
        shapes = (3, width, 7, 2, 3), (width, width, 3, 1, 1), (width, width, 3, 1, 1)
        self.conv = nn.Sequential()
        for shape, norm in zip(shapes, norms, strict=True):
            self.conv.extend([nn.Conv2d(*shape, bias=False), norm, nn.ReLU()])
        patch = plain.patch_size[0] // 2
        self.proj = nn.Conv2d(width, network.embed_dim, patch, patch)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.proj(self.conv(images)).movedim(1, -1)
        return patches.flatten(1, 2) if self.flatten else patches


@stages_of.register
def _(backbone: TimmBackbone) -> Stages:
    """The stem, and then each stage, or each block of a transformer."""
    network = backbone.network
    if isinstance(network, VisionTransformer):
        stem = [network.patch_embed, Call(network, "_pos_embed"), network.patch_drop]
        stages = [[*stem, network.norm_pre], *([block] for block in network.blocks)]
        stages[-1].append(network.norm)
    else:
        stages = [*_cut(called_in_turn(backbone, network, backbone.size))]
    stages[0].insert(0, backbone.inputs)
    stages[-1].append(backbone.as_maps)
    return stages


def _cut(modules: list[tuple[str, nn.Module]]) -> Iterator[list[nn.Module]]:
    """A stage begins at `layer1` and its like, and at each member of `blocks` and its like."""
    stage: list[nn.Module] = []
    for name, module in modules:
        if name.startswith(("blocks", "stages", "layers")):
            starts = list(module) if isinstance(module, nn.Sequential) else [module]
        elif name.rstrip("0123456789") in ("layer", "s", "stage"):
            starts = [module]
        else:
            starts = []
            stage.append(module)
        for start in starts:
            yield stage
            stage = [start]
    yield stage
