"""Training the frame, speaker and phonetic encoders, which needs PyTorch."""

import numpy as np
import pytest

from voxlatch.adapters.audiofile import read_audio
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.models.speaker_encoder import SpeakerEncoder
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.numeric.vectors import l2_normalize
from voxlatch.text.frame_encoder import FrameEncoder, apply_linear_layer, compute_hidden_layer
from voxlatch.text.phonetic_encoder import PhoneticEncoder
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.shipped import load_shipped_background
from voxlatch_trainer.training.frame_pairs import FramePairSampler, extract_frame_pairs

pytestmark = pytest.mark.release


def test_brief_training_lowers_the_contrastive_loss_and_predicts_lower_quality_in_noise(corpus, monkeypatch):
    import torch

    from voxlatch_trainer.training import train_frame_encoder as encoder

    monkeypatch.setattr(encoder, "_DETAIL_BATCHES", 10)
    monkeypatch.setattr(encoder, "_QUALITY_SEGMENT_COUNT", 200)
    rng = np.random.default_rng(0)
    *utterances, held_out = (read_audio(path) for path in sorted(corpus.glob("background/libri-*/*"))[:30])
    batches = FramePairSampler(
        [extract_frame_pairs(samples, 1, Augmenter(), rng) for samples in utterances], rng
    )
    weights = encoder.fit_frame_encoder(batches, 400, rng)
    (inputs, is_false_negative), layers = (
        batches.sample_batch(rng),
        [layer.dequantize() for layer in weights.layers],
    )
    outputs = apply_linear_layer(layers[-1], compute_hidden_layer(layers, inputs))
    assert (
        encoder.compute_info_nce_loss(torch.from_numpy(outputs), torch.from_numpy(is_false_negative))
        < np.log(len(is_false_negative)) - 1.5
    )
    noisy = Augmenter().sample_doorway(rng, 0).apply(held_out, rng)
    clean_quality, noisy_quality = (
        FrameEncoder(weights).encode(FrameAnalyzer().analyze_recording(samples)).quality.mean()
        for samples in (held_out, noisy)
    )
    assert clean_quality > noisy_quality


def test_speaker_encoder_training_resumes_and_its_export_matches_the_network(corpus, tmp_path):
    import torch

    from voxlatch_trainer.training.batch_augmenter import BatchAugmenter
    from voxlatch_trainer.training.encoder_batches import BatchSampler
    from voxlatch_trainer.training.encoder_network import EncoderNetwork
    from voxlatch_trainer.training.train_speaker_encoder import train_speaker_encoder
    from voxlatch_trainer.training.training_loop import TrainingOptions

    speakers = [
        read_audio(min(directory.iterdir())) for directory in sorted(corpus.glob("background/libri-*"))[:8]
    ]
    speech = (np.concatenate(speakers) * 20_000).astype(np.int16)
    sampler = BatchSampler(
        speech, list(map(len, speakers)), BatchAugmenter(Augmenter((), [speakers[0].repeat(3)]), "cpu")
    )
    options, initial = TrainingOptions(3, 12, 1e-3, 0.05), load_shipped_background().embedder
    weights = train_speaker_encoder(sampler, options, tmp_path / "checkpoint.pt", initial)
    assert weights != initial
    assert train_speaker_encoder(sampler, options, tmp_path / "checkpoint.pt", None) == weights
    network = EncoderNetwork().eval()
    network.load_state_dict(torch.load(tmp_path / "checkpoint.pt")[2][0])
    features = sampler.sample_batch(3, np.random.default_rng(0))[0][:1]
    exported = SpeakerEncoder(weights, FLOAT).apply_network(features[0].numpy())
    assert l2_normalize(exported) @ l2_normalize(network(features)[0].detach().numpy()) > 0.995


def test_phonetic_encoder_learns_its_targets_and_its_export_matches_the_network(corpus, tmp_path):
    import torch

    from voxlatch_trainer.training.batch_augmenter import BatchAugmenter
    from voxlatch_trainer.training.encoder_batches import TARGET_HOP_SAMPLES, PhoneticBatchSampler
    from voxlatch_trainer.training.phonetic_targets import compute_targets
    from voxlatch_trainer.training.train_phonetic_encoder import PhoneticNetwork, train_phonetic_encoder
    from voxlatch_trainer.training.training_loop import TrainingOptions

    frame_count = 500
    speakers = [
        np.resize(read_audio(min(directory.iterdir())), frame_count * TARGET_HOP_SAMPLES)
        for directory in sorted(corpus.glob("background/libri-*"))[:6]
    ]
    speech = (np.concatenate(speakers) * 20_000).astype(np.int16)
    augmenter = BatchAugmenter(Augmenter((), [speakers[0]]), "cpu")
    sampler = PhoneticBatchSampler(speech, compute_targets(speech, [frame_count] * len(speakers)), augmenter)
    weights = train_phonetic_encoder(sampler, TrainingOptions(150, 6, 3e-3, 0.05), tmp_path / "checkpoint.pt")
    network = PhoneticNetwork().eval()
    network.load_state_dict(torch.load(tmp_path / "checkpoint.pt")[2][0])
    features, targets = sampler.sample_batch(12, np.random.default_rng(0))
    exported = np.array([PhoneticEncoder(weights, FLOAT).apply_network(row.numpy()) for row in features])
    direction = l2_normalize(exported.ravel())
    assert direction @ l2_normalize(network(features).detach().numpy().ravel()) > 0.995
    assert direction @ l2_normalize(targets.numpy().ravel()) > 0.2
