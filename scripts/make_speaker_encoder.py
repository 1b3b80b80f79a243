"""Train the speaker encoder: python -m scripts.make_speaker_encoder CORPUS [--from-scratch] [--steps N].

It continues from the shipped weights, on a GPU if there is one. An interrupted run resumes from build/.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from scripts.corpus import build_training_augmenter, list_learners, read_shard
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.models.speaker_encoder import EncoderWeights
from voxlatch.roster import model_file
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.data.corpus import read_speech_by_speaker
from voxlatch_trainer.shipped import get_shipped_path
from voxlatch_trainer.training.enrollment_audio import find_speech_segments
from voxlatch_trainer.training.whitening import whiten_output

BUILD_DIRECTORY = Path("build")
SHIPPED_PATH = get_shipped_path("speaker-encoder")


def iterate_speakers(corpus):
    for path in sorted(corpus.glob("training/speech-*.opus")):
        yield from read_shard(path)
    yield from read_speech_by_speaker(
        [*sorted(corpus.glob("background/libri-*")), *list_learners(corpus, held_out=False)]
    ).values()


def load_speech(corpus):
    """Return all speech as one array, and each speaker's sample count. It is decoded once, into build/."""
    speech_path = BUILD_DIRECTORY / "encoder-speech.pcm"
    lengths_path = BUILD_DIRECTORY / "encoder-speech.json"
    if not lengths_path.exists():
        lengths = []
        with speech_path.open("wb") as file:
            for samples in iterate_speakers(corpus):
                (samples * (32767 / np.abs(samples).max())).astype(np.int16).tofile(file)
                lengths.append(len(samples))
        lengths_path.write_text(json.dumps(lengths))
    return np.asarray(np.memmap(speech_path, np.int16, "r")), json.loads(lengths_path.read_text())


def sample_segments(corpus):
    """Return 4 s of several hundred training speakers, each as recorded and in a doorway."""
    directories = [
        *sorted(corpus.glob("background/words-*"))[::3],
        *sorted(corpus.glob("background/libri-*")),
    ]
    rng = np.random.default_rng(0)
    excerpts = [
        samples[:64_000]
        for samples in read_speech_by_speaker([*directories, *list_learners(corpus, held_out=False)]).values()
    ]
    return find_speech_segments(
        [*excerpts, *(Augmenter().sample_doorway(rng).apply(samples, rng) for samples in excerpts)],
        FrameAnalyzer(),
    )


def main():
    import torch

    from voxlatch_trainer.training.batch_augmenter import BatchAugmenter
    from voxlatch_trainer.training.encoder_batches import BatchSampler
    from voxlatch_trainer.training.train_speaker_encoder import train_speaker_encoder
    from voxlatch_trainer.training.training_loop import TrainingOptions

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--from-scratch", action="store_true")
    parser.add_argument("--steps", type=int, default=2400)
    arguments = parser.parse_args()
    corpus = arguments.corpus
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    augmenter = BatchAugmenter(
        build_training_augmenter(corpus), "cuda" if torch.cuda.is_available() else "cpu"
    )
    sampler = BatchSampler(*load_speech(corpus), augmenter)
    options = TrainingOptions(
        arguments.steps,
        batch_size=96,
        learning_rate=2.5e-3,
        weight_decay=0.05,
    )
    initial = None if arguments.from_scratch else model_file.read_model(SHIPPED_PATH, EncoderWeights)
    weights = train_speaker_encoder(sampler, options, BUILD_DIRECTORY / "speaker-encoder.pt", initial)
    SHIPPED_PATH.write_bytes(model_file.encode_model(whiten_output(weights, sample_segments(corpus))))


if __name__ == "__main__":
    main()
