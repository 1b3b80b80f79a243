"""Train the phonetic encoder: python -m scripts.make_phonetic_encoder CORPUS [--steps N].

It downloads its teacher from the Hugging Face hub. An interrupted run resumes from build/.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from scripts.corpus import build_training_augmenter, read_shard
from scripts.make_models import BUILD_DIRECTORY, compute_once, write_shipped
from voxlatch_trainer.training.batch_augmenter import BatchAugmenter
from voxlatch_trainer.training.encoder_batches import TARGET_HOP_SAMPLES, PhoneticBatchSampler
from voxlatch_trainer.training.phonetic_targets import compute_targets
from voxlatch_trainer.training.train_phonetic_encoder import train_phonetic_encoder
from voxlatch_trainer.training.training_loop import TrainingOptions

SHARD_INTERVALS = {"cv": 2, "words": 4, "zh": 2}  # about 8 h; the speakers of "words" all say the same words


def prepare_speech(corpus):
    """Return the speech as one array, each speaker's frame count, and each frame's target."""
    speakers = [
        (samples * (32767 / np.abs(samples).max())).astype(np.int16)[
            : len(samples) // TARGET_HOP_SAMPLES * TARGET_HOP_SAMPLES
        ]
        for source, interval in SHARD_INTERVALS.items()
        for path in sorted(corpus.glob(f"training/speech-{source}-*.opus"))[::interval]
        for samples in read_shard(path)
    ]
    speech, frame_counts = np.concatenate(speakers), [len(row) // TARGET_HOP_SAMPLES for row in speakers]
    return speech, frame_counts, compute_targets(speech, frame_counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--steps", type=int, default=4600)
    arguments = parser.parse_args()
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    speech, _, targets = compute_once("phonetic-speech", lambda: prepare_speech(arguments.corpus))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    sampler = PhoneticBatchSampler(
        speech, targets, BatchAugmenter(build_training_augmenter(arguments.corpus), device)
    )
    options = TrainingOptions(arguments.steps, batch_size=48, learning_rate=3e-3, weight_decay=0.05)
    weights = train_phonetic_encoder(sampler, options, BUILD_DIRECTORY / "phonetic-encoder.pt")
    write_shipped("phonetic-encoder", weights)


if __name__ == "__main__":
    main()
