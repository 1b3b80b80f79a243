"""From a speaker's enrollment audio to voiceprints."""

import hashlib

import numpy as np

from voxlatch.features.framing import Frames
from voxlatch.features.pitch import PITCHES_HZ
from voxlatch.features.vad import Speech
from voxlatch.models.background import Background, SpeakerModel, TextType, Voiceprint
from voxlatch.models.embedding import Embedder, embed_speech
from voxlatch.models.map_adaptation import MapAdapter
from voxlatch.models.speaker_gmm import SpeakerGmmBackground, SpeakerGmms
from voxlatch.models.supervector import Nap, Supervector
from voxlatch.numeric.arithmetic import FLOAT, Array
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.recognition.pipeline import SufficientStatistics
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.scoring.calibration import Feature
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio
from voxlatch_trainer.training.train_speaker_gmm import SpeakerGmmEnroller
from voxlatch_trainer.training.train_word_templates import fit_word_templates

_AUGMENTED_GMM_WEIGHT = 1.7  # of all augmented speech, against all clean
_MIN_AUGMENTED_EMBEDDINGS = 6  # a longer enrollment gets one for each chunk


class MemoizedEmbedder:
    """Embeds the same audio once, though the speaker checks and each text type all ask for it."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._embeddings_by_digest: dict[bytes, Array] = {}

    def embed_frames(self, frames: Frames) -> Array:
        digest = hashlib.sha256(frames.samples.tobytes()).digest()
        if digest not in self._embeddings_by_digest:
            self._embeddings_by_digest[digest] = self._embedder.embed_frames(frames)
        return self._embeddings_by_digest[digest].copy()


class Enroller:
    """Enrolls only the models that the background's calibration of a text type gives a weight."""

    def __init__(self, background: Background) -> None:
        self.recognizer, gmm = Recognizer(background), background.gmm
        if self.recognizer.embedder:
            self.recognizer.embedder = MemoizedEmbedder(self.recognizer.embedder)
        self._gmm = (
            SpeakerGmmEnroller(gmm)
            if isinstance(gmm, SpeakerGmmBackground)
            else Nap(gmm, MapAdapter(gmm.streams, FLOAT))
        )

    def enroll_speaker(self, audio_by_text: dict[TextType, EnrollmentAudio]) -> SpeakerModel:
        return {text: self.enroll_voiceprint(audio, text) for text, audio in audio_by_text.items()}

    def enroll_voiceprint(
        self, audio: EnrollmentAudio, text: TextType, *, with_templates: bool = True
    ) -> Voiceprint:
        """Return the voiceprint of the type `text` for `audio`, which must hold some speech."""
        weights = self.recognizer.calibrations[text].weights
        durations_s = [speech.duration_s for speech in audio.clean]
        noises = [self.recognizer.template_scorer.estimate_noise(speech) for speech in audio.clean]
        return Voiceprint(
            self._enroll_embedding(audio) if "embedding" in weights else None,
            self._enroll_gmm(audio) if "gmm" in weights else None,
            fit_word_templates(self.recognizer.template_scorer, audio)
            if with_templates and text != "free"
            else None,
            round(sum(durations_s), 2),
            round(float(np.average(noises, weights=durations_s)), 4),
            bool(audio.words),
            estimate_pitch_hz(audio.clean),
        )

    def summarize_speech(self, speech: Speech) -> SufficientStatistics:
        """Return the free-speech statistics that do not depend on any speaker."""
        assert self.recognizer.embedder and isinstance(self._gmm, Nap)
        by_model: dict[Feature, Array] = {
            "embedding": embed_speech(self.recognizer.embedder, speech) * speech.duration_s,
            "gmm": self._gmm.adapter.compute_statistics(speech),
        }
        noise = self.recognizer.template_scorer.estimate_noise(speech)
        return SufficientStatistics(speech.duration_s, noise * speech.duration_s, by_model)

    def build_voiceprint(self, statistics: SufficientStatistics) -> Voiceprint:
        """Return a quick voiceprint, without augmentation, from the results of `summarize_speech`."""
        assert isinstance(self._gmm, Nap)
        embedding = QuantizedArray.quantize(l2_normalize(statistics.by_model["embedding"]))
        gmm = self._gmm.build_supervector(statistics.by_model["gmm"])
        noise = float(statistics.noise_sum / statistics.duration_s)
        return Voiceprint(embedding, gmm, None, statistics.duration_s, noise, few_words=False)

    def _enroll_embedding(self, audio: EnrollmentAudio) -> QuantizedArray:
        """Return the mean of the clean embeddings plus the mean of the augmented ones, at unit length."""
        embedder = self.recognizer.embedder
        assert embedder
        augmented = audio.get_augmented(max(len(audio.clean), _MIN_AUGMENTED_EMBEDDINGS))
        groups = filter(None, (audio.clean, augmented))
        means = [np.mean([embed_speech(embedder, speech) for speech in group], axis=0) for group in groups]
        return QuantizedArray.quantize(l2_normalize(np.sum(means, axis=0)))

    def _enroll_gmm(self, audio: EnrollmentAudio) -> Supervector | SpeakerGmms:
        if isinstance(self._gmm, SpeakerGmmEnroller):
            return self._gmm(audio)
        compute = self._gmm.adapter.compute_statistics
        statistics = np.sum([compute(speech) for speech in audio.clean], axis=0)
        augmented = audio.get_augmented()
        for speech in augmented:
            statistics += compute(speech) * (_AUGMENTED_GMM_WEIGHT * len(audio.clean) / len(augmented))
        return self._gmm.build_supervector(statistics)


def estimate_pitch_hz(segments: list[Speech]) -> float:
    """Return the median pitch of the more voiced half of the speech frames."""
    pitches = np.concatenate([speech.frames.pitch[speech.speech_mask] for speech in segments])
    voicings = np.concatenate([speech.frames.voicing[speech.speech_mask] for speech in segments])
    return round(float(np.median(PITCHES_HZ[pitches[voicings >= np.median(voicings)]])), 1)
