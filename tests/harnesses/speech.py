"""Speech for tests: real speakers from the corpus, and the demo's synthetic voices."""

import numpy as np

from tests.harnesses.daemon import make_silence
from tests.harnesses.recordings import write_audio_file
from tests.harnesses.trainer import run_voxlatch
from voxlatch.adapters.audiofile import read_audio
from voxlatch.audio.samples import RATE_HZ
from voxlatch.roster.manifest import read_manifest
from voxlatch_trainer.demo.story import CLIPS

PHRASE_SPEAKERS = ("ar-01", "ar-04", "ar-19", "ar-25")


class SampleClips:
    """Three seconds each of a speaker of `roster`, an impostor and a chainsaw, padded with silence."""

    def __init__(self, corpus, roster):
        names = [person.name for person in read_manifest(roster).people]
        same_session_directory = corpus / "door/same"
        self.name = next(name for name in names if (same_session_directory / name).is_dir())
        self.member = _read_padded_clip(sorted((same_session_directory / self.name).iterdir())[1])
        self.stranger = _read_padded_clip(
            min(clip for clip in same_session_directory.glob("*/*") if clip.parent.name not in names)
        )
        self.noise = _read_padded_clip(min((corpus / "noise").glob("*chainsaw*")))


class DigitSpeaker:
    """A corpus speaker who enrolls on utterances 0 to 2 of each digit, and responds with later ones."""

    def __init__(self, corpus, speaker):
        self._digits_directory = corpus / "digits" / speaker

    def copy_digits(self, directory):
        directory.mkdir(parents=True)
        for path in self._digits_directory.glob("?_[012].*"):
            (directory / path.name).write_bytes(path.read_bytes())

    def enroll(self, name, roster, temporary_directory):
        self.copy_digits(digits_directory := temporary_directory / name)
        run_voxlatch("enroll", name, "--digits", digits_directory, "--roster", roster)

    def speak_digits(self, digits, utterance_index=3):
        words = [
            read_audio(next(self._digits_directory.glob(f"{digit}_{utterance_index}.*"))) for digit in digits
        ]
        return np.concatenate(
            [
                make_silence(0.4),
                *(part for word in words for part in (word, make_silence(0.1))),
                make_silence(2),
            ]
        )

    def speak_count(self, utterance_index, digits="0123456789"):
        """Return one round of counting, with half a second between the digits."""
        return np.concatenate([self.speak_digits(digit, utterance_index)[: -2 * RATE_HZ] for digit in digits])


class PhraseSpeaker(DigitSpeaker):
    """Each of `PHRASE_SPEAKERS` also has a phrase, which is enrolled on utterances 0 to 4."""

    def __init__(self, corpus, speaker):
        super().__init__(corpus, speaker)
        self._phrases_directory = corpus / "phrases" / speaker
        self.phrase_id = 2 + PHRASE_SPEAKERS.index(speaker) if speaker in PHRASE_SPEAKERS else None

    def speak_phrase(self, phrase_id=None, utterance_index=5):
        return read_audio(
            self._phrases_directory
            / f"{self.phrase_id if phrase_id is None else phrase_id:02}_{utterance_index}.opus"
        )

    def write_enrollment_directory(self, directory):
        """Fill `directory` with this speaker's recordings, laid out as `enroll --from` expects."""
        paths_by_text = {
            "Digits": self._digits_directory.glob("?_[012].*"),
            "phrase": self._phrases_directory.glob(f"{self.phrase_id:02}_[0-4].*"),
        }
        for text, paths in paths_by_text.items():
            (directory / text).mkdir(parents=True)
            for path in paths:
                (directory / text / path.name).symlink_to(path)


def read_demo_speech(voice, start_s=0, duration_s=8):
    """Return part of the 26 s of free speech of the demo voice awb, kal16 or slt."""
    samples = read_audio(CLIPS / "voices" / voice / "enrolment.opus")
    return samples[start_s * RATE_HZ : (start_s + duration_s) * RATE_HZ]


def write_demo_speech(path, voice, start_s=0, duration_s=8):
    return write_audio_file(path, read_demo_speech(voice, start_s, duration_s))


def _read_padded_clip(path):
    return np.concatenate([make_silence(0.5), read_audio(path)[:48_000], make_silence(2)])
