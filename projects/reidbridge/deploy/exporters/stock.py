"""Weights and a config for unmodified fast-reid."""

import io
import shlex
from pathlib import Path
from typing import Any

import fastreid.config
import torch
import torch.nn.functional as F
import yaml
from fastreid.modeling.meta_arch import Baseline

from reidbridge.deploy.exporters.trial import sound_network, trial_images, verified
from reidbridge.deploy.joining import JoinedEncoder
from reidbridge.deploy.network import Network
from reidbridge.errors import UserError
from reidbridge.modeling.weights.files import read_weight_file
from reidbridge.outputs import OutputKind

_STOCK_HEAD_KEYS = ("NORM", "EMBEDDING_DIM", "WITH_BNNECK", "POOL_LAYER")


def _is_stock_weights(path: Path) -> bool:
    """No trained checkpoint has a classifier without rows."""
    content = read_weight_file(path)
    return content.keys() == {"model"} and not len(content["model"]["heads.weight"])


def _is_stock_config(path: Path) -> bool:
    """As it was written, for the weights beside it."""
    text = path.read_text("utf-8")
    tree = yaml.safe_load(text)
    beside = Path(tree["MODEL"]["WEIGHTS"]).stem == path.stem
    return beside and tree.keys() == {"MODEL", "INPUT", "TEST"} and yaml.safe_dump(tree) == text


_WEIGHTS = OutputKind("an export for fast-reid", (".pth",), _is_stock_weights)
_CONFIG = OutputKind("the config of an export for fast-reid", (".yaml",), _is_stock_config)


def export_fastreid(checkpoint: Path, output: Path) -> list[str]:
    """Write the working model to `output`, and its config beside it."""
    config = output.with_suffix(".yaml")
    _WEIGHTS.check(output)
    _CONFIG.check(config)
    caveats = _write(sound_network(checkpoint), output, config)
    wrote = f"Wrote {output} and {config}."
    if not caveats:
        return [
            wrote,
            "Stock fast-reid gives the same embeddings, before their scaling to unit length.",
        ]
    quoted = shlex.quote(str(config))
    return [
        wrote,
        f"Its embeddings and scores differ from the checkpoint's: {'; and '.join(caveats)}.",
        "ONNX is exact. To score this export:",
        f"  reidbridge train --eval-only --config-file {quoted} DATASETS.TESTS DATA",
    ]


def _write(network: Network, weights: Path, config: Path) -> list[str]:
    """Returns what could not be carried over."""
    if network.cfg.MODEL.BACKBONE.NAME.startswith("timm/"):
        raise UserError("Stock fast-reid has none of timm's backbones. Export to ONNX.")
    working = network.encoder.networks[0]
    state = {f"backbone.{name}": value for name, value in working.backbone.state_dict().items()}
    state |= {f"heads.{name}": value for name, value in working.heads.state_dict().items()}
    state["heads.weight"] = state["heads.weight"][:0].clone()
    settings = yaml.safe_dump(_stock_settings(network, weights))

    cfg = fastreid.config.get_cfg()
    cfg.merge_from_other_cfg(fastreid.config.CfgNode.load_cfg(settings))
    stock = Baseline(cfg).eval().requires_grad_(False)
    try:
        stock.load_state_dict(state)
    except RuntimeError as error:
        raise UserError(
            "This model has parts that stock fast-reid lacks. Export to ONNX."
        ) from error

    caveats = []
    if network.cfg.MODEL.BACKBONE.STEM_POOL == "fastreid":
        images = trial_images(network.resize.output_size, 5)
        verified(
            F.normalize(stock(images.clone())).numpy(), F.normalize(working(images)), "fast-reid"
        )
    else:
        caveats.append(
            "fast-reid's stem pools one pixel off torchvision's, which it was trained with"
        )
    if len(network.encoder.networks) > 1:
        caveats.append(
            "fast-reid holds one network, so this is the working model without the memory model"
        )

    if isinstance(network.encoder, JoinedEncoder):
        caveats.append("fast-reid holds one network, so the joined guide is left out")

    content = io.BytesIO()
    torch.save({"model": state}, content)
    _WEIGHTS.write(weights, content.getbuffer())
    _CONFIG.write(config, settings.encode())
    return caveats


def _stock_settings(network: Network, weights: Path) -> dict[str, Any]:
    cfg, known = network.cfg, fastreid.config.get_cfg().MODEL.BACKBONE
    backbone = {key: cfg.MODEL.BACKBONE[key] for key in known if not key.startswith("PRETRAIN")}
    return {
        "MODEL": {
            "META_ARCHITECTURE": "Baseline",
            "WEIGHTS": str(weights.absolute()),
            "PIXEL_MEAN": cfg.MODEL.PIXEL_MEAN,
            "PIXEL_STD": cfg.MODEL.PIXEL_STD,
            "BACKBONE": backbone | {"FEAT_DIM": network.encoder.networks[0].heads.channels},
            "HEADS": {key: cfg.MODEL.HEADS[key] for key in _STOCK_HEAD_KEYS},
        },
        "INPUT": {
            "SIZE_TRAIN": cfg.INPUT.SIZE_TRAIN,
            "SIZE_TEST": cfg.INPUT.SIZE_TEST,
            "CROP": dict(cfg.INPUT.CROP),
        },
        "TEST": {"FLIP": dict(cfg.TEST.FLIP), "METRIC": cfg.TEST.METRIC},
    }
