"""The network to and from ONNX.

The file keeps every parameter under its own name, with batch normalisation unfolded, so the one file both
runs and can be trained further. ONNX Runtime folds it as it loads.
"""

import operator
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import fx, nn

from spaniel.perception.crops import CROP
from spaniel.perception.network import GLANCE, LOOK, Card
from spaniel.training.network import Network

_STORED = ".stored"


def save_onnx(network: Network, card: Card, path: Path) -> None:
    """Write the model whole or not at all."""
    nodes, tensors = [], [numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), "double")]
    for name, value in network.state_dict().items():
        if value.is_floating_point():
            # Half precision halves the file, and the large kernels lose nothing by it.
            stored = value.half() if value.numel() > 1000 else value
            tensors.append(numpy_helper.from_array(stored.cpu().numpy(), name + _STORED))
            nodes.append(helper.make_node("Cast", [name + _STORED], [name], to=TensorProto.FLOAT))
    *steps, end = fx.Tracer().trace(network).nodes
    nodes += [_node(network, step) for step in steps if step.op.startswith("call")]
    for step, name in zip(end.all_input_nodes, GLANCE + LOOK, strict=True):
        nodes.append(helper.make_node("Identity", [step.name], [name]))
    inputs: dict[str, list[str | int]] = {
        "image": ["images", 3, "height", "width"],
        "crops": ["boxes", 4, CROP, CROP],
    }
    # Unless told that the terms of a sum have one shape, ONNX Runtime adds a Reshape that can fail on an idle half.
    terms = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [f"{node.input[0]}.{axis}" for axis in "nchw"])
        for node in nodes
        if node.op_type == "Add" and node.input[0].endswith("enlarge")
        for name in node.input
    ]
    graph = helper.make_graph(
        nodes,
        "spaniel",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4) for name in GLANCE + LOOK],
        tensors,
        value_info=terms,
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {"spaniel": card.model_dump_json()})
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)


def _node(network: Network, step: fx.Node) -> onnx.NodeProto:
    inputs, outputs = [source.name for source in step.all_input_nodes], [step.name]
    if step.target is operator.add:
        return helper.make_node("Add", inputs, outputs)
    layer = network.get_submodule(str(step.target))
    inputs += [f"{step.target}.{name}" for name, value in layer.state_dict().items() if value.ndim]
    if isinstance(layer, nn.Conv2d):
        return helper.make_node("Conv", inputs, outputs, strides=layer.stride, pads=layer.padding * 2)
    if isinstance(layer, nn.Upsample):
        return helper.make_node(
            "Resize",
            [*inputs, "", "double"],
            outputs,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
    return helper.make_node(
        {nn.BatchNorm2d: "BatchNormalization", nn.ReLU: "Relu"}[type(layer)], inputs, outputs
    )


def load_network(path: Path) -> tuple[Network, Card]:
    """Read back what `save_onnx` wrote. The file decides how wide each layer is."""
    model = onnx.load(path)
    card = Card.model_validate_json(model.metadata_props[0].value)
    network = Network(len(card.classes))
    tensors = network.state_dict(keep_vars=True)
    for each in model.graph.initializer:
        if each.name.endswith(_STORED):
            tensors[each.name.removesuffix(_STORED)].data = torch.tensor(numpy_helper.to_array(each)).float()
    return network, card
