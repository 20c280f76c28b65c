"""The metadata of an ONNX file of reidbridge's: which model it is, and how it must be fed."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnx

MODEL_PROPERTY, INPUT_PROPERTY = "reidbridge_model", "reidbridge_input"
IMPORTED_PROPERTY = "reidbridge_imported"  # only `import` writes it


def properties_of(path: Path) -> set[str]:
    import onnx  # which running a model does not need

    return {entry.key for entry in onnx.load(path, load_external_data=False).metadata_props}


def contract_of(model: "onnx.ModelProto") -> dict[str, Any]:
    """What `Feed.contract` gave, and the model's id under `MODEL_PROPERTY`."""
    properties = {entry.key: entry.value for entry in model.metadata_props}
    return json.loads(properties[INPUT_PROPERTY]) | {MODEL_PROPERTY: properties[MODEL_PROPERTY]}
