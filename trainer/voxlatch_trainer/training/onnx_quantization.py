"""A speaker network in 8 bits: static quantization of its convolutions (QDQ, per channel)."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from voxlatch.audio.samples import Samples
from voxlatch.models.onnx_embedding import OnnxEmbedder
from voxlatch_trainer.training import onnx_graph

_OPERATORS = ["Conv", "Relu", "Add"]  # quantizing normalization and pooling too ruins CAM++
_MIN_OPSET = 13  # the first with per-channel scales
_PROBE_FRAMES = (51, 298, 733)


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, embedder: OnnxEmbedder, examples: Sequence[Samples]) -> None:
        self._inputs = map(embedder.build_inputs, examples)

    def get_next(self) -> object:
        return next(self._inputs, None)


def quantize_network(model: bytes, examples: Sequence[Samples]) -> bytes:
    """Quantize `model` with the activation ranges of `examples`.

    An unsupported network is returned as it is.
    """
    embedder, proto = OnnxEmbedder(model), onnx.load_from_string(model)
    operators = {node.op_type for node in proto.graph.node}
    opset = next(entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx"))
    has_subgraph = any(attribute.HasField("g") for node in proto.graph.node for attribute in node.attribute)
    if has_subgraph or "Conv" not in operators or "DequantizeLinear" in operators or opset < _MIN_OPSET:
        return model
    for node in proto.graph.node:
        node.name = node.output[0]  # nodes are excluded by name, and may have none
    onnx_graph.move_gates_before_repeat(proto.graph)
    onnx_graph.disable_pad_counting(proto.graph)
    onnx_graph.merge_shape_nodes(proto.graph, _observe_shapes(proto, embedder))
    logging.disable(logging.WARNING)  # the quantizer logs long advice to the root logger
    try:
        with tempfile.TemporaryDirectory() as directory:
            optimized_path, quantized_path = Path(directory, "plain.onnx"), Path(directory, "small.onnx")
            options = _build_session_options()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
            options.optimized_model_filepath = str(optimized_path)
            onnxruntime.InferenceSession(proto.SerializeToString(), options)
            quantization.quantize_static(
                optimized_path,
                quantized_path,
                _CalibrationReader(embedder, examples),
                op_types_to_quantize=_OPERATORS,
                # These nodes cost little, and are sensitive to rounding.
                nodes_to_exclude=onnx_graph.find_nodes_after_pooling(onnx.load(optimized_path).graph),
                per_channel=True,
                reduce_range=True,  # weights of 8 bits overflow on an x86 without VNNI
                activation_type=quantization.QuantType.QUInt8,  # signed ones take twice the time on x86
            )
            proto = onnx.load(quantized_path)
    finally:
        logging.disable(logging.NOTSET)
    onnx_graph.shorten_names(proto.graph)
    return bytes(proto.SerializeToString())


def _build_session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return options


def _observe_shapes(model: onnx.ModelProto, embedder: OnnxEmbedder) -> dict[str, str]:
    """Return the outputs of each Shape node for inputs of several lengths, as text."""
    if not (shapes := [node.output[0] for node in model.graph.node if node.op_type == "Shape"]):
        return {}
    probe = onnx.load_from_string(model.SerializeToString())
    probe.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, shapes))
    session = onnxruntime.InferenceSession(probe.SerializeToString(), _build_session_options())
    runs = [
        session.run(shapes, embedder.build_inputs(np.zeros(160 * frames, np.float32)))
        for frames in _PROBE_FRAMES
    ]
    return {name: str(values) for name, *values in zip(shapes, *runs, strict=True)}
