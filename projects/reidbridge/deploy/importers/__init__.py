"""A tracker's own re-ID model, as an ONNX file that says how it must be fed."""

import hashlib
import json
from pathlib import Path

import numpy as np
import onnx

from reidbridge.deploy.contract import (
    IMPORTED_PROPERTY,
    INPUT_PROPERTY,
    MODEL_PROPERTY,
    properties_of,
)
from reidbridge.deploy.feeds import BOXMOT, ULTRALYTICS, Feed
from reidbridge.deploy.runtimes import is_onnx
from reidbridge.deploy.runtimes.exported import INPUT_TYPES, open_session, run_session
from reidbridge.errors import UserError
from reidbridge.outputs import OutputKind

USUAL_SIZE = (256, 128)  # of Torchreid's models, and for a graph that takes any size
_MOST_BYTES = 2**30

_FILE = OutputKind(
    "a model that reidbridge imported",
    (".onnx",),
    lambda path: IMPORTED_PROPERTY in properties_of(path),
)


def import_model(source: Path, feed: Feed | None, output: Path) -> list[str]:
    """Write `source` with its feed in the metadata. Its graph stays as it is."""
    _FILE.check(output)
    if source.stat().st_size > _MOST_BYTES:
        raise UserError(f"{source} is larger than the limit of {_MOST_BYTES >> 30} GB.")
    if is_onnx(source):
        model = _read_onnx(source)
        if feed is None:
            raise UserError(
                f"{source} does not say how it must be fed.\n"
                "Add --from boxmot or --from ultralytics, or --mean R G B --std R G B."
            )
    elif feed is ULTRALYTICS:
        raise UserError(f"--from ultralytics is for ONNX files. Export {source} to one first.")
    else:
        from reidbridge.deploy.importers.torchreid import osnet_graph  # loads torch

        model, feed = osnet_graph(source, USUAL_SIZE), feed or BOXMOT

    graph = model.SerializeToString()
    size, width = _shapes(graph, source)
    contract = json.dumps(feed.contract(size, size) | {"width": width})
    digest = hashlib.blake2b(_identity(source, graph), digest_size=12)
    digest.update(repr([*map(float, feed.offset + feed.scale), feed.colours]).encode())
    ours = {MODEL_PROPERTY: digest.hexdigest(), INPUT_PROPERTY: contract, IMPORTED_PROPERTY: "1"}
    onnx.helper.set_model_props(model, {p.key: p.value for p in model.metadata_props} | ours)
    _FILE.write(output, model.SerializeToString())
    return [
        f"Wrote {output}. It takes crops of {size[0]}×{size[1]}, and gives {width} numbers.",
        "Use it with embed, search and --eval-only, or train with it as MODEL.GUIDE.",
    ]


def _identity(source: Path, graph: bytes) -> bytes:
    """A checkpoint's graph differs by version of torch, and its galleries must stay valid."""
    return graph if is_onnx(source) else source.read_bytes()


def _read_onnx(source: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(source)
    except Exception as error:  # protobuf's and onnx's kinds have no base in common
        raise UserError(f"{source} is damaged, or not an ONNX file: {error}") from error
    keys = {entry.key for entry in model.metadata_props}
    if INPUT_PROPERTY in keys and IMPORTED_PROPERTY not in keys:
        raise UserError(f"{source} is an export of reidbridge's. Use it as it is.")
    return model


def _shapes(graph: bytes, source: Path) -> tuple[tuple[int, int], int]:
    """The height and width that a re-ID graph takes, and the length of its rows."""
    session = open_session(graph, source, "cpu")
    given, *more = session.get_inputs()
    if more or given.type not in INPUT_TYPES or len(given.shape) != 4 or given.shape[1] != 3:
        found = ", ".join(f"{each.type} {each.shape}" for each in (given, *more))
        raise UserError(
            f"{source} takes {found}, not one float input of [batch, 3, height, width]."
        )
    height, width = (
        side if isinstance(side, int) else usual
        for side, usual in zip(given.shape[2:], USUAL_SIZE, strict=True)
    )
    try:
        rows = run_session(session, np.zeros((2, 3, height, width), np.float32))
    except Exception as error:
        raise UserError(f"onnxruntime cannot run {source}: {error}") from error
    if rows.ndim < 2 or rows.size != 2 * rows.shape[1]:
        raise UserError(
            f"{source} gives {list(rows.shape[1:])} for an image, not a row of numbers.\n"
            "Give the tracker's re-ID model, not its detector."
        )
    return (height, width), rows.shape[1]
