"""Closed-set identification by each recipe."""

from collections.abc import Sequence

import numpy as np

from voxlatch.models.background import SpeakerModel
from voxlatch.models.densities import DensityConfig, DensityScorer
from voxlatch.numeric.arithmetic import Array
from voxlatch_trainer.papers.closed_set import ClosedSetResult, fuse_scores
from voxlatch_trainer.papers.features import FrontEnd, SpeakerFeatures, check_training_duration
from voxlatch_trainer.papers.recipes import Recipe
from voxlatch_trainer.papers.speakers import Speaker
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.shipped import load_shipped_background
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio, find_speech_segments
from voxlatch_trainer.training.train_density import fit_density


def fit_speakers(features: Sequence[SpeakerFeatures], config: DensityConfig) -> DensityScorer:
    return DensityScorer(
        parallel_map(lambda speaker: fit_density(speaker.training, config), features, "Training")
    )


def score_tests(features: Sequence[SpeakerFeatures], scorer: DensityScorer) -> Array:
    """Return mean log-likelihoods (tests, speakers). With equal priors, Bayes' rule picks the highest."""
    return np.concatenate(
        parallel_map(
            lambda speaker: speaker.average_per_test(scorer.compute_log_likelihoods(speaker.tests)),
            features,
            "Scoring",
        )
    )


def evaluate_paper_recipe(speakers: Sequence[Speaker], recipe: Recipe) -> ClosedSetResult:
    """Train and test `speakers` with one of the papers' systems."""
    streams = list(recipe.streams)
    results = []
    for summed_streams in [streams] if recipe.sum_features else [[stream] for stream in streams]:
        features = FrontEnd(summed_streams, recipe.frame_samples).extract_speaker_features(speakers)
        results.append(
            ClosedSetResult.from_scores(
                speakers, score_tests(features, fit_speakers(features, recipe.density_config))
            )
        )
    return results[0] if recipe.sum_features else fuse_scores(results, list(recipe.streams.values()))


def evaluate_door_recipe(speakers: Sequence[Speaker]) -> ClosedSetResult:
    """Enroll and test `speakers` with the door's default models and the shipped background."""
    enroller = Enroller(load_shipped_background())
    analyzer = enroller.recognizer.analyzer

    def enroll_speaker(speaker: Speaker) -> SpeakerModel:
        audio = EnrollmentAudio(np.concatenate(speaker.training), analyzer)
        check_training_duration(speaker, audio.clean)
        return {"free": enroller.enroll_voiceprint(audio, "free")}

    speaker_models = {
        str(index): model for index, model in enumerate(parallel_map(enroll_speaker, speakers, "Enrolling"))
    }
    recognizer = enroller.recognizer.with_speakers(speaker_models)
    tests = [samples for speaker in speakers for samples in speaker.tests]
    rows = parallel_map(
        lambda samples: recognizer.score_segments(find_speech_segments([samples], analyzer)), tests, "Scoring"
    )
    return ClosedSetResult.from_scores(speakers, np.array(rows))
