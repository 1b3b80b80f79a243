import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.harnesses.onnx_network import write_tiny_network
from tests.harnesses.synthetic_voices import synthesize_sentence
from voxlatch.models.onnx_embedding import OnnxEmbedder
from voxlatch_trainer.training.onnx_graph import disable_pad_counting, move_gates_before_repeat

pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")

from voxlatch_trainer.training.onnx_quantization import quantize_network

EXAMPLES = [synthesize_sentence(speaker, np.random.default_rng(speaker)) for speaker in (1, 2, 3)]


def test_quantization_preserves_embeddings_and_is_idempotent(tmp_path):
    model = write_tiny_network(tmp_path / "n.onnx").read_bytes()
    quantized = quantize_network(model, EXAMPLES[1:])
    assert len(quantized) < len(model) / 2
    assert (
        OnnxEmbedder(quantized).embed_samples(EXAMPLES[0]) @ OnnxEmbedder(model).embed_samples(EXAMPLES[0])
        > 0.98
    )
    assert quantize_network(quantized, EXAMPLES) == quantized


def test_only_equal_shape_nodes_are_merged(tmp_path):
    model = onnx.load(write_tiny_network(tmp_path / "n.onnx"))
    *before, mean, center, last = model.graph.node
    mean.input[0] = "again"
    reshapes = [
        helper.make_node("Shape", ["filters"], ["other shape"]),
        *(helper.make_node("Shape", [name], [f"{name} shape"]) for name in ("projected", "magnitudes")),
        helper.make_node("Reshape", ["magnitudes", "projected shape"], ["once"]),
        helper.make_node("Reshape", ["once", "magnitudes shape"], ["again"]),
    ]
    graph = helper.make_graph(
        [*before, *reshapes, mean, center, last],
        "",
        model.graph.input,
        model.graph.output,
        model.graph.initializer,
    )
    graph.name = "reshaping"
    model.graph.CopyFrom(graph)
    quantized = quantize_network(model.SerializeToString(), EXAMPLES[1:])
    assert [node.op_type for node in onnx.load_from_string(quantized).graph.node].count("Shape") == 2
    assert (
        OnnxEmbedder(quantized).embed_samples(EXAMPLES[0])
        @ OnnxEmbedder(model.SerializeToString()).embed_samples(EXAMPLES[0])
        > 0.98
    )


def build_gated_network(path, kernel):
    """Return the tiny network, with a gate like those of CAM++ on segments of 50 frames."""
    model, rng, node = onnx.load(write_tiny_network(path)), np.random.default_rng(0), helper.make_node
    *before, mean, center, last = model.graph.node
    mean.input[0] = "gated"
    pooling = {"kernel_shape": [50], "strides": [50], "ceil_mode": 1, "count_include_pad": 1}
    gate = [
        node("ReduceMean", ["magnitudes"], ["whole"], axes=[-1]),
        node("AveragePool", ["magnitudes"], ["segments"], **pooling),
        node("Unsqueeze", ["segments", "last"], ["columns"]),
        node("Expand", ["columns", "fifty"], ["wide"]),
        node("Reshape", ["wide", "flat"], ["long"]),
        node("Shape", ["magnitudes"], ["frames"], start=2),
        node("Slice", ["long", "zero", "frames", "last"], ["repeated"]),
        node("Add", ["whole", "repeated"], ["context"]),
        node("Conv", ["context", "down"], ["few"], kernel_shape=[kernel], pads=[kernel // 2] * 2),
        node("Relu", ["few"], ["positive"]),
        node("Conv", ["positive", "up"], ["many"], kernel_shape=[1]),
        node("Sigmoid", ["many"], ["gate"]),
        node("Mul", ["magnitudes", "gate"], ["gated"]),
    ]
    initializers = {"last": [-1], "fifty": [50], "flat": [0, 0, -1], "zero": [0]}
    for name, shape in {"down": (8, 64, kernel), "up": (64, 8, 1)}.items():
        initializers[name] = rng.normal(0, 0.2, shape).astype(np.float32)
    initializers = [
        *model.graph.initializer,
        *(numpy_helper.from_array(np.array(values), name) for name, values in initializers.items()),
    ]
    nodes = [*before, *gate, mean, center, last]
    model.graph.CopyFrom(
        helper.make_graph(nodes, "gated", model.graph.input, model.graph.output, initializers)
    )
    return model


@pytest.mark.parametrize("kernel", [1, 3])
def test_a_gate_moves_only_where_that_changes_no_result(tmp_path, kernel):
    model = build_gated_network(tmp_path / "n.onnx", kernel)
    before = OnnxEmbedder(model.SerializeToString())
    move_gates_before_repeat(model.graph)
    disable_pad_counting(model.graph)
    (sigmoid,) = (node for node in model.graph.node if node.op_type == "Sigmoid")
    assert (sigmoid.output == ["segments"]) == (kernel == 1)
    for samples in EXAMPLES:
        np.testing.assert_allclose(
            OnnxEmbedder(model.SerializeToString()).embed_samples(samples),
            before.embed_samples(samples),
            atol=1e-5,
        )


def test_a_gate_stays_in_floats_and_other_weights_cannot_overflow_without_vnni(tmp_path):
    quantized = onnx.load_from_string(
        quantize_network(build_gated_network(tmp_path / "n.onnx", 1).SerializeToString(), EXAMPLES)
    )
    weights = {array.shape: array for array in map(numpy_helper.to_array, quantized.graph.initializer)}
    assert weights[8, 64, 1].dtype == weights[64, 8, 1].dtype == np.float32
    assert weights[64, 80, 1].dtype == np.int8
    assert 2 * 255 * int(np.abs(weights[64, 80, 1]).max()) < 2**15


def test_network_with_a_subgraph_keeps_its_embeddings(tmp_path):
    model = onnx.load(write_tiny_network(tmp_path / "n.onnx"))
    output = helper.make_tensor_value_info("chosen", onnx.TensorProto.FLOAT, None)
    branch = helper.make_graph(
        [helper.make_node("Identity", ["centered"], ["chosen"])], "branch", [], [output]
    )
    model.graph.node[-1].output[0] = "centered"
    model.graph.initializer.append(numpy_helper.from_array(np.array(True), "condition"))
    model.graph.node.append(
        helper.make_node("If", ["condition"], ["embedding"], then_branch=branch, else_branch=branch)
    )
    content = model.SerializeToString()
    assert (
        OnnxEmbedder(quantize_network(content, EXAMPLES)).embed_samples(EXAMPLES[0])
        @ OnnxEmbedder(content).embed_samples(EXAMPLES[0])
        > 0.999
    )
