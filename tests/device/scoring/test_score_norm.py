"""Score normalization: which entries form a voiceprint's cohort, and the offset that they give."""

import numpy as np
import pytest
from msgspec.structs import replace

from voxlatch.models.background import CohortEntry, Voiceprint
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.numeric.fixed_point import FIXED
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.scoring.score_norm import MIN_COHORT_SIZE, CohortScores

COSINES = (0.1, 0.2, 0.3, 0.4, 0.5)


def build_member(cosine, pitch_hz=120, noise=0):
    """The member's cohort entry has `cosine` with the first axis."""
    entry = CohortEntry(QuantizedArray.quantize([cosine, np.sqrt(1 - cosine**2)]), noise)
    return Voiceprint(QuantizedArray.quantize([1, 0]), None, None, 20, 0, False, pitch_hz, cohort_entry=entry)


def compute_offset(target, others, noise=0, arithmetic=FLOAT):
    members = {"target": target} | {str(index): voiceprint for index, voiceprint in enumerate(others)}
    scores = CohortScores({"target": target}, arithmetic.from_float([[1, 0]]), members, arithmetic)
    return tuple(
        float(arithmetic.to_float(values)[0])
        for values in scores.compute_offsets(arithmetic.from_float(noise))
    )


@pytest.mark.parametrize("arithmetic", [FLOAT, FIXED])
def test_the_offset_is_the_mean_of_the_top_three_other_members(arithmetic):
    offset = compute_offset(build_member(0.99), map(build_member, COSINES), arithmetic=arithmetic)
    assert offset == pytest.approx((0.4, 1), abs=1e-3)


@pytest.mark.parametrize("size", [0, MIN_COHORT_SIZE - 1])
def test_too_few_entries_are_no_cohort(size):
    assert compute_offset(build_member(0.99), map(build_member, COSINES[:size])) == (0, 0)


def test_one_woman_among_men_has_no_cohort():
    assert compute_offset(build_member(0.99, pitch_hz=200), map(build_member, COSINES * 3)) == (0, 0)


def test_a_cohort_from_noise_does_not_count_for_a_quiet_attempt():
    others = [build_member(cosine, noise=1) for cosine in COSINES]
    assert [compute_offset(build_member(0.99), others, noise)[1] for noise in (0, 1)] == [0, 1]


def test_a_claimed_speaker_is_scored_without_a_cohort(recognizer):
    model = recognizer.speakers[recognizer.names[0]]["free"]
    model = replace(model, cohort_entry=CohortEntry(model.embedding, 0))
    crowd = recognizer.with_speakers({str(index): {"free": model} for index in range(MIN_COHORT_SIZE + 1)})
    for names, expected in ((crowd.names, 1), (crowd.names[:1], 0)):
        terms = crowd.build_group("free", names).compute_cohort_terms(FLOAT.from_float(0))
        assert terms["has_cohort"].tolist() == [expected] * len(names)
