"""From a torch module to an ONNX graph."""

import logging
import warnings

import onnx
import torch
from torch import Tensor, nn

OPSET = 20


def traced(network: nn.Module, images: Tensor) -> onnx.ModelProto:
    """The graph from "images", in a batch of any size, to "embeddings"."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            network,
            (images,),
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto
