"""The metadata of an ONNX file of reidbridge's: which model it is, and how it must be fed."""

from pathlib import Path

MODEL_PROPERTY, INPUT_PROPERTY = "reidbridge_model", "reidbridge_input"
IMPORTED_PROPERTY = "reidbridge_imported"  # only `import` writes it


def properties_of(path: Path) -> set[str]:
    import onnx  # which running a model does not need

    return {entry.key for entry in onnx.load(path, load_external_data=False).metadata_props}
