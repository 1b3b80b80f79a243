"""The systems that voxlatch is measured against, each used as its own examples use it.

Each imports its libraries when it is constructed, so that a process holds only the one that it measures.
"""

import numpy as np

RATE_HZ = 16_000


class SklearnGmm:
    """python_speech_features (20 MFCC and deltas, energy gate) with a 16-component GMM per speaker."""

    def __init__(self, _network):
        from python_speech_features import delta, mfcc
        from sklearn.mixture import GaussianMixture

        self._mfcc, self._delta, self._mixture_class, self._speakers = mfcc, delta, GaussianMixture, []

    def _extract_features(self, samples):
        cepstra = self._mfcc(samples, RATE_HZ, numcep=20, nfilt=40)
        features = np.hstack([cepstra[:, 1:], self._delta(cepstra, 2)])
        return features[cepstra[:, 0] > cepstra[:, 0].max() - 7]

    def enroll_speaker(self, samples):
        mixture = self._mixture_class(16, covariance_type="diag", random_state=0)
        self._speakers.append(mixture.fit(self._extract_features(samples)))

    def compute_scores(self, samples):
        features = self._extract_features(samples)
        return np.array([mixture.score(features) for mixture in self._speakers])

    @staticmethod
    def normalize_scores(scores):
        return (scores - scores.mean()) / scores.std()


class _CosineScorer:
    def __init__(self):
        self._speakers = np.zeros((0, len(self._embed(np.ones(RATE_HZ, np.float32)))), np.float32)

    def enroll_speaker(self, samples):
        self._speakers = np.vstack([self._speakers, self._embed_normalized(samples)])

    def compute_scores(self, samples):
        return self._speakers @ self._embed_normalized(samples)

    def _embed_normalized(self, samples):
        embedding = np.asarray(self._embed(samples), np.float32)
        return embedding / np.linalg.norm(embedding)

    @staticmethod
    def normalize_scores(scores):
        return scores


class SherpaOnnx(_CosineScorer):
    def __init__(self, network):
        import sherpa_onnx

        config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(network), num_threads=1)
        self._extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
        super().__init__()

    def _embed(self, samples):
        stream = self._extractor.create_stream()
        stream.accept_waveform(RATE_HZ, samples)
        stream.input_finished()
        return self._extractor.compute(stream)


class Resemblyzer(_CosineScorer):
    def __init__(self, _network):
        from resemblyzer import VoiceEncoder, preprocess_wav

        self._encoder, self._preprocess = VoiceEncoder("cpu", verbose=False), preprocess_wav
        super().__init__()

    def _embed(self, samples):
        return self._encoder.embed_utterance(self._preprocess(samples))


PEERS = {"scikit-learn": SklearnGmm, "resemblyzer": Resemblyzer, "sherpa-onnx": SherpaOnnx}
