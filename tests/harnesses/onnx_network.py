"""A tiny ONNX speaker network: the centered mean magnitudes of random projections of the filters."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.harnesses.prerequisites import require_onnxruntime

METADATA = {
    "framework": "3d-speaker",
    "sample_rate": "16000",
    "normalize_samples": "1",
    "feature_normalize_type": "global-mean",
}


def write_tiny_network(path, **metadata):
    require_onnxruntime()
    weights = np.random.default_rng(0).normal(size=(64, 80, 1)).astype(np.float32)
    weights -= weights.mean(axis=1, keepdims=True)  # or loudness would dominate every projection
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    nodes = [
        helper.make_node("Transpose", ["x"], ["filters"], perm=[0, 2, 1]),
        helper.make_node("Conv", ["filters", "weights"], ["projected"]),
        helper.make_node("Abs", ["projected"], ["magnitudes"]),
        helper.make_node("ReduceMean", ["magnitudes"], ["pooled"], axes=[2], keepdims=0),
        helper.make_node("ReduceMean", ["pooled"], ["mean"], axes=[1]),
        helper.make_node("Sub", ["pooled", "mean"], ["embedding"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", "T", 80])],
        [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, ["N", 64])],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: value for key, value in (METADATA | metadata).items() if value})
    onnx.save(model, path)
    return path
