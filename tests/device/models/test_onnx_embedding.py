import sys
from types import SimpleNamespace

import kaldi_native_fbank as kaldi
import numpy as np
import pytest

from tests.harnesses.onnx_network import write_tiny_network
from tests.harnesses.prerequisites import require_onnxruntime
from tests.harnesses.synthetic_voices import synthesize_sentence
from voxlatch.errors import VoxlatchError
from voxlatch.models.onnx_embedding import OnnxEmbedder, OnnxNetwork, load_shared_embedder
from voxlatch.numeric.arithmetic import FLOAT


@pytest.mark.parametrize(("framework", "window"), [("3d-speaker", "povey"), ("wespeaker", "hamming")])
def test_filter_banks_agree_with_kaldi(tmp_path, framework, window):
    samples, options = synthesize_sentence(1, np.random.default_rng(0)) * 32768, kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, window, 80
    reference = kaldi.OnlineFbank(options)
    reference.accept_waveform(16000, samples.tolist())
    expected = np.array([reference.get_frame(frame) for frame in range(reference.num_frames_ready)])
    features = OnnxEmbedder(
        write_tiny_network(tmp_path / "n.onnx", framework=framework).read_bytes()
    ).compute_fbank(samples)
    np.testing.assert_allclose(features, expected - expected.mean(axis=0), atol=0.02)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"framework": None}, "WeSpeaker or 3D-Speaker"),
        ({"framework": "nemo"}, "nemo"),
        ({"sample_rate": "8000"}, "8000"),
    ],
)
def test_network_with_an_unsupported_front_end_is_rejected(tmp_path, metadata, cause):
    with pytest.raises(VoxlatchError, match=cause):
        OnnxEmbedder(write_tiny_network(tmp_path / "n.onnx", **metadata).read_bytes())


def test_invalid_onnx_file_is_named_in_the_error():
    require_onnxruntime()
    with pytest.raises(VoxlatchError, match=r"n\.onnx is not an ONNX model"):
        OnnxEmbedder(b"<html>Not found</html>", "n.onnx")


def test_equal_networks_share_a_session_that_releases_the_file_content(tmp_path):
    model = write_tiny_network(tmp_path / "n.onnx").read_bytes()
    references, network = sys.getrefcount(model), load_shared_embedder(OnnxNetwork(model), FLOAT)
    assert load_shared_embedder(OnnxNetwork(bytes(bytearray(model))), FLOAT) is network
    assert sys.getrefcount(model) == references


@pytest.mark.parametrize(
    ("python_version", "module", "message"),
    [
        ((3, 15), None, "needs Python 3.14"),
        ((3, 14), None, "pip install"),
        ((3, 14), SimpleNamespace(__version__="1.28.2"), "1.29 or later, not 1.28.2"),
    ],
)
def test_a_missing_or_old_onnxruntime_is_reported(monkeypatch, python_version, module, message):
    monkeypatch.setitem(sys.modules, "onnxruntime", module)
    monkeypatch.setattr("voxlatch.models.onnx_embedding.sys", SimpleNamespace(version_info=python_version))
    with pytest.raises(VoxlatchError, match=message):
        OnnxEmbedder(b"")


def test_digital_silence_is_dithered_for_a_wespeaker_model(tmp_path):
    embedder = OnnxEmbedder(
        write_tiny_network(tmp_path / "n.onnx", framework="wespeaker", normalize_samples="0").read_bytes()
    )
    rng = np.random.default_rng(0)
    silent = np.pad(np.hanning(8000).astype(np.float32) * rng.choice([-0.5, 0.5], 8000), 4000).astype(
        np.float32
    )
    dithered = silent + rng.normal(0, 1 / 32768, len(silent)).astype(np.float32)
    assert (
        np.abs(
            embedder.build_inputs(silent)["x"][0, :20].mean()
            - embedder.build_inputs(dithered)["x"][0, :20].mean()
        )
        < 1
    )
