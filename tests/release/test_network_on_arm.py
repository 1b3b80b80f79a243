"""Set VOXLATCH_NETWORK to an ONNX file to try a real network in place of the tiny one."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from tests.harnesses.arm import run_on_arm
from tests.harnesses.onnx_network import write_tiny_network
from voxlatch.audio.samples import RATE_HZ
from voxlatch.models.onnx_embedding import OnnxEmbedder

pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")

from voxlatch_trainer.training.onnx_quantization import quantize_network

pytestmark = [pytest.mark.release, pytest.mark.timeout(1200)]

EMBEDDING_SCRIPT = """
import pathlib, platform, sys, numpy
from voxlatch.models.onnx_embedding import OnnxEmbedder
assert platform.machine() == "aarch64"
network = OnnxEmbedder(pathlib.Path(sys.argv[1]).read_bytes())
print([network.embed_samples(samples).tolist() for samples in numpy.load(sys.argv[2])])
"""


def test_a_quantized_network_gives_the_same_embeddings_on_aarch64(tmp_path, speech):
    model = Path(
        os.environ.get("VOXLATCH_NETWORK") or write_tiny_network(tmp_path / "tiny.onnx")
    ).read_bytes()
    calibration_clips, clips = np.split(
        np.array([speech(name)[: 3 * RATE_HZ] for name in ("116", "1462", "1272", "2035")]), 2
    )
    (tmp_path / "quantized.onnx").write_bytes(quantized := quantize_network(model, list(calibration_clips)))
    assert len(quantized) < len(model) / 2
    np.save(tmp_path / "clips.npy", clips)
    arm_embeddings = np.array(
        json.loads(run_on_arm(EMBEDDING_SCRIPT, tmp_path / "quantized.onnx", tmp_path / "clips.npy"))
    )
    cosines = np.sum(
        arm_embeddings * [OnnxEmbedder(quantized).embed_samples(samples) for samples in clips], axis=1
    )
    print(cosines)
    assert cosines.min() > 0.99
