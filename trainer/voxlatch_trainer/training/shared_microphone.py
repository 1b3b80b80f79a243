"""Raises a threshold that was fitted on speakers who are easier to tell apart than those at a door.

One microphone, one accent or one age adds a common component to all embeddings, so that 1 - cosine shrinks by
some factor. The shipped encoder measures that factor, between the given speakers and the hardest population
that it was calibrated on. The same factor is then applied to the embedder at hand.
"""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from voxlatch.models.background import TextType
from voxlatch.roster import model_file
from voxlatch.scoring.calibration import Calibration, ImpostorQuantiles
from voxlatch_trainer.evaluation.trials import TrialSet
from voxlatch_trainer.shipped import get_shipped_path, load_shipped_background
from voxlatch_trainer.training.calibration_trials import SpeakerAudio, TrialSets, collect_quiet_trials
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.impostor_quantiles import round_values
from voxlatch_trainer.training.train_calibration import build_uncalibrated

_QUANTILE = 0.99


def measure_impostor_cosine(trials: TrialSet) -> float:
    """Return a high quantile of the impostors' best cosines."""
    cosines = trials.reduce_to_best(trials.features["embedding"])[~trials.is_target]
    return float(np.quantile(cosines[np.isfinite(cosines)], _QUANTILE))


def measure_common_fractions(audio: Mapping[TextType, Mapping[str, SpeakerAudio]]) -> dict[TextType, float]:
    """Return the fraction by which 1 - cosine is smaller in the hardest population than in `audio`."""
    hardest = model_file.read_model(get_shipped_path("impostor-cosines"), dict[TextType, float])
    calibrations = dict.fromkeys(audio, build_uncalibrated("embedding"))
    enroller = Enroller(replace(load_shipped_background(), calibrations=calibrations))
    given = {
        text: measure_impostor_cosine(collect_quiet_trials(enroller, text, speakers))
        for text, speakers in audio.items()
    }
    return {text: max(1 - (1 - hardest[text]) / (1 - given[text]), 0) for text in audio}


def raise_for_shared_microphone(
    calibration: Calibration, common_fraction: float, trials: TrialSets
) -> Calibration:
    """Raise the thresholds of `calibration`, which was fitted to `trials`. None is ever lowered."""
    if "embedding" not in calibration.weights:
        return calibration
    cosine_shift = common_fraction * (1 - measure_impostor_cosine(trials["quiet", "quiet"]))
    shift = calibration.weights["embedding"] * cosine_shift
    # At such a door the cohort's scores are higher by the same shift.
    weights = calibration.weights.copy()
    if "has_cohort" in weights:
        weights["has_cohort"] = round(weights["has_cohort"] - weights["cohort"] * cosine_shift, 4)
    quantiles = ImpostorQuantiles(round_values(np.add(calibration.quantiles.scores, shift)))
    return replace(calibration, weights=weights, quantiles=quantiles, competitor_llr=quantiles.scores[0])
