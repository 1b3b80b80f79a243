"""A pretrained ONNX speaker network, fed with the Kaldi filter banks that its metadata asks for."""

import hashlib
import sys
from importlib import import_module
from types import ModuleType
from weakref import WeakValueDictionary

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.filterbank import build_kaldi_bank
from voxlatch.features.framing import PRE_EMPHASIS, Frames
from voxlatch.numeric.arithmetic import FLOAT, Arithmetic, Array
from voxlatch.numeric.vectors import l2_normalize

_FRAME_SAMPLES, _HOP_SAMPLES, _FFT_SIZE = 400, 160, 512
_WINDOWS = {"wespeaker": np.hamming(_FRAME_SAMPLES), "3d-speaker": np.hanning(_FRAME_SAMPLES) ** 0.85}
_MIN_SAMPLES = RATE_HZ // 2
_PEAK = 0.5
_MIN_ONNXRUNTIME = (1, 29)  # older versions pool differently, which changes embeddings without an error


def import_onnxruntime() -> ModuleType:
    """Return the onnxruntime module, or raise an error that says how to install a supported version."""
    remedy = "on a door run `sudo deploy/install.sh --neural`, and elsewhere `pip install '.[neural]'`"
    try:
        module = import_module("onnxruntime")
    except ImportError:
        if sys.version_info >= (3, 15):
            raise VoxlatchError(
                "a speaker network needs Python 3.14, because onnxruntime has no build for Python 3.15"
            ) from None
        raise VoxlatchError(f"a speaker network needs onnxruntime; {remedy}") from None
    if tuple(map(int, module.__version__.split(".")[:2])) < _MIN_ONNXRUNTIME:
        raise VoxlatchError(
            f"a speaker network needs onnxruntime 1.29 or later, not {module.__version__}; {remedy}"
        )
    return module


class OnnxNetwork(msgspec.Struct, frozen=True, tag="onnx"):
    content: bytes  # of an ONNX file


class OnnxEmbedder:
    def __init__(self, model: bytes, name: str = "the roster's network") -> None:
        """`model` is the content of an ONNX file, and is not kept."""
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Each input length would keep its own.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise VoxlatchError(f"{name} is not an ONNX model: {' '.join(str(error).split())}") from None
        self._session.disable_fallback()
        self._session._model_bytes = None  # it keeps them only to fall back on another provider
        metadata = self._session.get_modelmeta().custom_metadata_map
        model_input = self._session.get_inputs()[0]
        framework, filter_count = metadata.get("framework"), model_input.shape[-1]
        if framework not in _WINDOWS or len(model_input.shape) != 3 or not isinstance(filter_count, int):
            raise VoxlatchError(
                f"{name} does not say that it is a WeSpeaker or 3D-Speaker model (framework: {framework}); "
                "use one with sherpa-onnx's metadata"
            )
        if (rate := metadata.get("sample_rate")) != str(RATE_HZ):
            raise VoxlatchError(f"{name} is made for a sample rate of {rate}; use a model for {RATE_HZ}")
        self._input_name = model_input.name
        self._peak = _PEAK * (1 if metadata.get("normalize_samples") == "1" else 32768)
        # WeSpeaker always trains on mean-subtracted features, but its files do not say so.
        self._subtracts_mean = (
            framework == "wespeaker" or metadata.get("feature_normalize_type") == "global-mean"
        )
        # WeSpeaker trains with a dither of one 16-bit step. Without it, digital silence shifts the features.
        self._dither = self._peak / _PEAK / 32768 * (framework == "wespeaker")
        self._window = FLOAT.from_float(_WINDOWS[framework])
        self._bank = FLOAT.from_float(build_kaldi_bank(filter_count, _FFT_SIZE, 20, RATE_HZ / 2))
        self.embedding_size = len(self.embed_samples(np.hanning(_MIN_SAMPLES).astype(np.float32)))

    def compute_fbank(self, samples: Samples) -> NDArray[np.float32]:
        """Return the log-mel features of `samples`, with shape (frames, filters)."""
        frames = sliding_window_view(samples, _FRAME_SAMPLES)[::_HOP_SAMPLES]
        frames = frames - frames.mean(axis=1, keepdims=True)
        frames -= PRE_EMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
        bands = np.log(
            np.maximum(FLOAT.compute_power_spectrum(frames * self._window, _FFT_SIZE) @ self._bank, 2.0**-23)
        )
        return np.asarray(bands - bands.mean(axis=0) * self._subtracts_mean)

    def build_inputs(self, samples: Samples) -> dict[str, NDArray[np.float32]]:
        samples = np.resize(samples, max(len(samples), _MIN_SAMPLES))
        samples = samples * (self._peak / (np.abs(samples).max() + 1e-9))
        if self._dither:
            samples += self._dither * np.random.default_rng(0).standard_normal(len(samples), np.float32)
        return {self._input_name: self.compute_fbank(samples)[None]}

    def embed_samples(self, samples: Samples) -> Array:
        """Return the unit embedding of `samples`, with shape (embedding_size,)."""
        return l2_normalize(self._session.run(None, self.build_inputs(samples))[0][0])

    def embed_frames(self, frames: Frames) -> Array:
        return self.embed_samples(frames.samples.ravel())


def load_shared_embedder(stored: OnnxNetwork, arithmetic: Arithmetic) -> OnnxEmbedder:
    """Return a cached session for `stored`, so that reloading a roster does not load its network twice."""
    if arithmetic is not FLOAT:
        raise VoxlatchError('this roster has a speaker network, which needs the arithmetic "float"')
    if (embedder := _EMBEDDERS_BY_DIGEST.get(digest := hashlib.sha256(stored.content).digest())) is None:
        embedder = _EMBEDDERS_BY_DIGEST[digest] = OnnxEmbedder(stored.content)
    return embedder


_EMBEDDERS_BY_DIGEST: WeakValueDictionary[bytes, OnnxEmbedder] = WeakValueDictionary()
