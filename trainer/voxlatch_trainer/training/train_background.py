"""Fits an owner's own GMM for free speech to their directories of speakers, and calibrates it."""

from collections.abc import Container, Sequence

import numpy as np
from msgspec.structs import replace

from voxlatch.audio.samples import Samples
from voxlatch.models.background import Background
from voxlatch.scoring.calibration import Calibration, Feature
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.data.corpus import split_into_folds
from voxlatch_trainer.evaluation.trials import TrialSet
from voxlatch_trainer.shipped import DEFAULT_RECIPE, DOOR_RECIPES, load_shipped_background
from voxlatch_trainer.training.calibration_trials import collect_trials, split_free_speech
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.shared_microphone import measure_common_fractions, raise_for_shared_microphone
from voxlatch_trainer.training.train_calibration import build_uncalibrated, fit_calibration
from voxlatch_trainer.training.train_speaker_gmm import fit_speaker_gmm_background
from voxlatch_trainer.training.train_speech_detector import fit_speech_detector
from voxlatch_trainer.training.train_supervector import SupervectorTrainer


def fit_background(
    recipe: str, speakers: Sequence[Samples], cohort: Sequence[Samples], augmenter: Augmenter
) -> Background:
    """Fit a GMM to `speakers`, and calibrate it by two-fold cross-validation.

    Digits and phrases keep the shipped calibrations that use no GMM, which are those of the papers' recipes.
    Without recorded noises to train on, the shipped speech detector is kept.
    """
    folds = split_into_folds(speakers)
    base = replace(load_shipped_background(DOOR_RECIPES[-1]), recipe=recipe)
    if augmenter.noises:
        base = replace(base, speech=fit_speech_detector(speakers, augmenter))
    trainer = SupervectorTrainer(speakers, cohort, augmenter) if recipe == DEFAULT_RECIPE else None
    scores: list[Feature] = ["embedding", "gmm"] if trainer else ["gmm"]

    def build_background(left_out: Container[int], calibration: Calibration) -> Background:
        rest = [samples for index, samples in enumerate([*speakers, *cohort]) if index not in left_out]
        gmm = (
            trainer.fit_background(left_out)
            if trainer
            else fit_speaker_gmm_background(recipe, rest, np.random.default_rng(0))
        )
        return replace(base, gmm=gmm, calibrations=base.calibrations | {"free": calibration})

    trial_sets: list[TrialSet] = []
    for seed, fold in enumerate(folds):
        enroller = Enroller(build_background(set(fold), build_uncalibrated(*scores)))
        audio = {str(index): split_free_speech(speakers[index]) for index in fold}
        trials = collect_trials(enroller, "free", audio, augmenter, np.random.default_rng(seed))
        trial_sets += trials.values()
    calibration = fit_calibration({"": trial_sets}, scores)
    common_fraction = (
        measure_common_fractions({"free": audio})["free"] if "embedding" in calibration.weights else 0
    )
    return build_background((), raise_for_shared_microphone(calibration, common_fraction, trials))
