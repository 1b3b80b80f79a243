"""Raises the old formats' digit thresholds until they hold for children. Repeating it changes nothing.

Children's voices are more alike than adults', most of all in quiet, so only quiet trials are collected.
"""

import numpy as np
from msgspec.structs import replace

from scripts.corpus import FIXTURE_DIRECTORY, read_word_corpus_by_source, simulate_children
from voxlatch.recognition.pipeline import MAX_SHARED_NOISE
from voxlatch.roster import model_file
from voxlatch.roster.legacy import models as legacy
from voxlatch.roster.manifest import read_manifest
from voxlatch.roster.model_store import read_stored_background
from voxlatch_trainer.training.calibration_trials import collect_quiet_trials, join_digits
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.impostor_quantiles import select_highest
from voxlatch_trainer.training.train_calibration import fit_worst_quantiles

ATTEMPT_COUNT = 4  # of each speaker


def apply_unknown_noise(trials):
    """Set `shared_noise` in `trials` as a door computes it for voiceprints with `legacy.UNKNOWN_NOISE`."""
    trials.features["shared_noise"][:] = trials.noises[:, None].clip(max=MAX_SHARED_NOISE)


def collect_legacy_trials(converter, speakers):
    """Return the digit trials of `speakers` against the GMM and the templates of an old format."""
    rng = np.random.default_rng(0)
    audio = {name: join_digits(words, "digits", ATTEMPT_COUNT, rng) for name, words in speakers.items()}
    trials = collect_quiet_trials(Enroller(converter.convert_background()), "digits", audio)
    apply_unknown_noise(trials)
    return trials


def raise_quantiles(calibration, trials):
    quantiles = fit_worst_quantiles(calibration, {"children": [trials]})
    return replace(calibration, quantiles=select_highest([calibration.quantiles, quantiles]))


def raise_legacy_digit_thresholds(corpus):
    speakers = simulate_children(read_word_corpus_by_source(corpus / "digits")["ar"])
    fitted = model_file.read_model(legacy.CALIBRATIONS_PATH, legacy.LegacyCalibrations)
    for directory in (FIXTURE_DIRECTORY / "roster-1", FIXTURE_DIRECTORY / "roster-2"):
        converter = read_stored_background(directory, read_manifest(directory))
        trials = collect_legacy_trials(converter, speakers)
        for calibrations in (fitted.by_gmm[converter.gmm_digest], fitted.templates_only[converter.format]):
            calibrations["digits"] = raise_quantiles(calibrations["digits"], trials)
    legacy.CALIBRATIONS_PATH.write_bytes(model_file.encode_model(fitted))
