"""ONNX and stock fast-reid. Each export is run and compared before it is written."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

import fastreid.config
import numpy as np
import torch
import torch.nn.functional as F
import yaml
from fastreid.modeling.meta_arch import Baseline
from torch import Tensor

from reidbridge.deploy.network import Network
from reidbridge.errors import UserError
from reidbridge.modeling.weights.files import read_weight_file
from reidbridge.outputs import OutputKind

TOLERANCE = 1e-4
_MODEL_PROPERTY = "reidbridge_model"
_STOCK_HEAD_KEYS = ("NORM", "EMBEDDING_DIM", "WITH_BNNECK", "POOL_LAYER")


def _is_onnx_export(path: Path) -> bool:
    import onnx  # here, so that training does not load it

    model = onnx.load(path, load_external_data=False)
    return _MODEL_PROPERTY in {entry.key for entry in model.metadata_props}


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


ONNX_FILE = OutputKind("an export of reidbridge's", (".onnx",), _is_onnx_export)
STOCK_WEIGHTS = OutputKind("an export for fast-reid", (".pth",), _is_stock_weights)
STOCK_CONFIG = OutputKind("the config of an export for fast-reid", (".yaml",), _is_stock_config)


def export_onnx(network: Network, path: Path) -> float:
    """Write the network with a free batch size. Returns the largest difference in onnxruntime."""
    import onnxruntime  # here, so that training does not load it

    _refuse_diverged(network)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            network,
            (_trial_images(network, 2),),
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props[_MODEL_PROPERTY] = network.identifier
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    content = program.model_proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = max(
        _verified(session.run(None, {"images": images.numpy()})[0], network(images), "onnxruntime")
        for images in (_trial_images(network, 1), _trial_images(network, 5))
    )
    ONNX_FILE.write(path, content)
    return difference


def export_fastreid(network: Network, weights: Path, config: Path) -> list[str]:
    """Write the working model for unmodified fast-reid. Returns what could not be carried over."""
    _refuse_diverged(network)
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
        images = _trial_images(network, 5)
        _verified(
            F.normalize(stock(images.clone())).numpy(), F.normalize(working(images)), "fast-reid"
        )
    else:
        caveats.append(
            "fast-reid's stem pools one pixel off torchvision's, which it was trained with"
        )
    if len(network.encoder.networks) > 1:
        caveats.append(
            "fast-reid holds one network, so this is KRC's working model without the memory model"
        )

    content = io.BytesIO()
    torch.save({"model": state}, content)
    STOCK_WEIGHTS.write(weights, content.getbuffer())
    STOCK_CONFIG.write(config, settings.encode())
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


def _trial_images(network: Network, count: int) -> Tensor:
    """Patches of colour, which excite a network more like photographs than noise does."""
    patches = 255 * torch.rand(count, 3, 8, 4, generator=torch.Generator().manual_seed(count))
    return F.interpolate(patches, network.resize.output_size, mode="bilinear")


def _refuse_diverged(network: Network) -> None:
    if not network(_trial_images(network, 5)).norm(dim=1).min() > 0:
        raise UserError("The model has diverged: its embeddings are NaN. Nothing was written.")


def _verified(found: np.ndarray, expected: Tensor, runtime: str) -> float:
    difference = float(np.abs(found - expected.numpy()).max())
    if not difference <= TOLERANCE:
        raise UserError(
            f"In {runtime} the embeddings differ by {difference:.2g}, over the tolerance of "
            f"{TOLERANCE}. Nothing was written."
        )
    return difference
