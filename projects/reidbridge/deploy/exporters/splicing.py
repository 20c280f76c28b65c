"""Putting a guide's ONNX graph inside that of the model which it is joined to."""

import onnx
from onnx import TensorProto, compose, helper, parser, version_converter

from reidbridge.deploy.contract import contract_of
from reidbridge.deploy.exporters.tracing import OPSET

DOMAIN, OPERATOR = "reidbridge", "Guide"  # the node that stands for the guide in a traced graph

_ANY_BATCH = """
guide (float[N, 3, {height}, {width}] images) => (float[N, {columns}] rows) {{
    fed = Cast<to = {kind}>(images)
    flat = Flatten(found)
    rows = Cast<to = 1>(flat)
}}
"""
# The images are repeated to fill whole batches, and Scan runs the guide on each batch.
_FIXED_BATCH = """
guide (float[N, 3, {height}, {width}] images) => (float[N, {columns}] rows)
<int64 zero = {{0}}, int64 one = {{1}}, int64 batch = {{{batch}}}, int64 spare = {{{spare}}},
 int64[1] first = {{0}}, int64[5] in_batches = {{-1, {batch}, 3, {height}, {width}}},
 int64[2] in_rows = {{-1, {columns}}}>
{{
    end = Shape<end = 1>(images)
    count = Squeeze(end)
    rounded_up = Add(count, spare)
    batches = Div(rounded_up, batch)
    padded = Mul(batches, batch)
    places = Range(zero, padded, one)
    picks = Mod(places, count)
    picked = Gather(images, picks)
    cast = Cast<to = {kind}>(picked)
    fed = Reshape(cast, in_batches)
    flat = Reshape(found, in_rows)
    wanted = Slice(flat, first, end)
    rows = Cast<to = 1>(wanted)
}}
"""


def spliceable(model: onnx.ModelProto, columns: int) -> onnx.ModelProto:
    """The model in the exports' opset, from any number of float32 images to [N, columns] rows."""
    size = contract_of(model)["size"]
    inner = version_converter.convert_version(model, OPSET)
    body = compose.add_prefix_graph(inner.graph, "inner/")
    weights = {tensor.name for tensor in body.initializer}
    (given,) = (value for value in body.input if value.name not in weights)
    output, batch = body.output[0], given.type.tensor_type.shape.dim[0].dim_value
    text = (_FIXED_BATCH if batch > 0 else _ANY_BATCH).format(
        height=size[0],
        width=size[1],
        columns=columns,
        batch=batch,
        spare=batch - 1,
        kind=given.type.tensor_type.elem_type or TensorProto.FLOAT,
    )
    graph = parser.parse_graph(text)
    if batch > 0:
        each = helper.make_graph(body.node, "batch", [given], [output], body.initializer)
        middle = [helper.make_node("Scan", ["fed"], ["found"], body=each, num_scan_inputs=1)]
    else:
        middle = [_link("fed", given.name), *body.node, _link(output.name, "found")]
        graph.initializer.extend(body.initializer)
    _insert(graph, [node.input[0] for node in graph.node].index("found"), middle)
    inner.graph.CopyFrom(graph)
    inner.ir_version = max(
        inner.ir_version, helper.find_min_ir_version_for(inner.opset_import, True)
    )
    return inner


def splice(model: onnx.ModelProto, guide: onnx.ModelProto) -> None:
    """Replace each node that stands for the guide, of which a flip test has two."""
    graph = model.graph
    for place, node in reversed([*enumerate(graph.node)]):
        if node.domain == DOMAIN:
            body = compose.add_prefix_graph(guide.graph, f"guide{place}/")
            first = _link(node.input[0], body.input[0].name)
            last = _link(body.output[0].name, node.output[0])
            del graph.node[place]
            _insert(graph, place, [first, *body.node, last])
            graph.initializer.extend(body.initializer)
    versions = {each.domain: each.version for each in (*guide.opset_import, *model.opset_import)}
    del model.opset_import[:], versions[DOMAIN]
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in versions.items())


def _link(source: str, target: str) -> onnx.NodeProto:
    return helper.make_node("Identity", [source], [target])


def _insert(graph: onnx.GraphProto, place: int, nodes: list[onnx.NodeProto]) -> None:
    for node in reversed(nodes):
        graph.node.insert(place, node)
