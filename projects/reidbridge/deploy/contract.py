"""The metadata of an ONNX export: which model it is, and how it must be fed."""

MODEL_PROPERTY, INPUT_PROPERTY = "reidbridge_model", "reidbridge_input"
