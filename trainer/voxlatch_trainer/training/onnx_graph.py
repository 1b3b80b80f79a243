"""Rewrites of an ONNX graph that save time or memory without changing its results."""

from collections.abc import Iterator, Sequence
from itertools import islice

import onnx
from onnx.helper import get_attribute_value

_GATE = ["Sigmoid", "Conv", "Relu", "Conv", "Add"]  # from its output to its input
_REPEATING = {"Slice", "Reshape", "Expand", "Unsqueeze"}
_POOLING = {"AveragePool", "GlobalAveragePool", "ReduceMean", "Shape"}


def move_gates_before_repeat(graph: onnx.GraphProto) -> None:
    """Apply each gate of CAM++ to the segment means, before they are repeated for every frame.

    The gate works on each frame independently, so the result is the same. The nodes are left unsorted.
    """
    producers = {name: node for node in graph.node for name in node.output}

    def iterate_upstream(name: str) -> Iterator[onnx.NodeProto]:
        while (node := producers.get(name)) and node.input:
            yield node
            name = node.input[0]

    for last in graph.node:
        gate = list(islice(iterate_upstream(last.output[0]), len(_GATE)))
        if [node.op_type for node in gate] != _GATE or not all(map(_is_pointwise, gate)):
            continue
        add = gate[-1]
        pool = next((node for node in iterate_upstream(add.input[1]) if node.op_type not in _REPEATING), add)
        if pool.op_type == "AveragePool" and (repeat := producers[add.input[1]]) is not pool:
            repeat.output[0], last.output[0], pool.output[0] = last.output[0], pool.output[0], add.input[1]


def disable_pad_counting(graph: onnx.GraphProto) -> None:
    """Clear count_include_pad on pools without padding, where it only makes onnxruntime 5 times slower."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name == "count_include_pad" and not any(_get_attribute(node, "pads")):
                attribute.i = 0


def merge_shape_nodes(graph: onnx.GraphProto, observed_shapes: dict[str, str]) -> None:
    """Merge the Shape nodes whose values in `observed_shapes` are equal.

    onnxruntime then merges their consumers, which removes half of the nodes of CAM++.
    """
    first_by_shapes = dict[str, str]()
    replacements = {
        name: first_by_shapes.setdefault(shapes, name) for name, shapes in observed_shapes.items()
    }
    for node in list(graph.node):
        node.input[:] = [replacements.get(name, name) for name in node.input]
        if replacements.get(node.output[0], node.output[0]) != node.output[0]:
            graph.node.remove(node)


def find_nodes_after_pooling(graph: onnx.GraphProto) -> list[str]:
    """Return the names of the nodes that depend only on means over time. `graph` must be sorted."""
    pooled, names = {tensor.name for tensor in graph.initializer}, []
    for node in graph.node:
        if node.op_type in _POOLING or pooled.issuperset(node.input):
            pooled.update(node.output)
            names.append(node.name)
    return names


def shorten_names(graph: onnx.GraphProto) -> None:
    """Shorten the tensor names, of which onnxruntime keeps several copies in memory."""
    short_names = {"": ""} | {value.name: value.name for value in (*graph.input, *graph.output)}
    for node in graph.node:
        node.name = ""
        for names in (node.input, node.output):
            names[:] = [short_names.setdefault(name, f"t{len(short_names):x}") for name in names]
    for tensor in graph.initializer:
        tensor.name = short_names.get(tensor.name, tensor.name)
    del graph.value_info[:]


def _is_pointwise(node: onnx.NodeProto) -> bool:
    return node.op_type != "Conv" or _get_attribute(node, "kernel_shape") == [1]


def _get_attribute(node: onnx.NodeProto, name: str) -> Sequence[int]:
    return next(
        (get_attribute_value(attribute) for attribute in node.attribute if attribute.name == name), []
    )
