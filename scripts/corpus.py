"""The speech corpus's division into training, calibration and test data."""

import json
from collections import defaultdict
from pathlib import Path

from scripts import ages
from voxlatch import read_audio
from voxlatch_trainer.data.augment import Augmenter, change_speed
from voxlatch_trainer.data.corpus import read_audio_clips
from voxlatch_trainer.data.discovery import list_speaker_directories
from voxlatch_trainer.data.utterances import read_word_corpus

FOLD_COUNT = 5  # with two, a calibration is much more lenient than the shipped one
FIXTURE_DIRECTORY = Path("tests/formats")
# At this speed adults' embeddings are about as much more alike as those of real children are.
CHILD_SPEED = 1.12
CHILDREN = ages.get_directory_names(ages.UNDER_TEN, ages.TEN_TO_TWELVE)


def list_learners(corpus, *, held_out):
    """Every third speaker of sentences/ is held out from the speaker models, for calibration."""
    return [
        directory
        for index, directory in enumerate(list_speaker_directories(corpus / "sentences"))
        if (index % 3 == 0) == held_out
    ]


def read_word_corpus_by_source(directory):
    """Return the speakers' utterances of their words, grouped by the prefix of their names."""
    groups = defaultdict(dict)
    for name, utterances in read_word_corpus(directory).items():
        groups[name.split("-")[0]][name] = utterances
    return groups


def build_augmenter(corpus, half=0):
    """Use one `half` of the rooms and noises: 0 for calibration, 1 for measurements, or None for all."""
    selection = slice(None) if half is None else slice(half, None, 2)
    return Augmenter(*(read_audio_clips(corpus / name)[selection] for name in ("rooms", "noise")))


def read_shard(path):
    """Return the samples of each speaker, or each noise, in a file of training/."""
    samples = read_audio(path)
    rows = json.loads(path.with_suffix(".json").read_text())
    return [samples[start : start + length] for _, start, length in rows]


def build_training_augmenter(corpus):
    """Use the calibration half of the rooms and noises, and the noises of training/."""
    measured = build_augmenter(corpus)
    noises = [*measured.noises, *read_shard(corpus / "training/noise-esc10.opus")]
    return Augmenter(measured.rooms, [noise for noise in noises if noise.any()])


def list_fold(corpus, fold):
    """Return the names of the calibration speakers in one of FOLD_COUNT folds."""
    sources = [
        *(list_speaker_directories(corpus / name) for name in ("onemic", "digits")),
        list_learners(corpus, held_out=True),
    ]
    sources.append(sorted(corpus.glob("phrases/us-*")))
    return {directory.name for directories in sources for directory in directories[fold::FOLD_COUNT]}


def simulate_children(speakers):
    """Return the word recordings of `speakers` sped up, since the corpus has no child's digits or phrases."""
    return {
        name: {word: [change_speed(clip, CHILD_SPEED) for clip in clips] for word, clips in words.items()}
        for name, words in speakers.items()
    }
