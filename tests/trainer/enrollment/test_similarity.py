"""Which enrolled speakers count as the same voice as a new one."""

import pytest

from voxlatch_trainer.enrollment.similarity import find_duplicate_voices


@pytest.mark.parametrize(
    ("probabilities", "expected_names"),
    [
        ({}, ()),
        ({"a": 0.003, "b": 0.5, "c": 0.6}, ("a",)),
        ({"a": 0.003, "b": 0.01, "c": 0.6}, ()),  # no lead, as on a shared microphone
        ({"a": 0.03, "b": 1, "c": 1}, ()),
        ({"a": 1e-6, "b": 1e-6, "c": 0.6}, ("a", "b")),
    ],
)
def test_a_duplicate_has_a_very_high_score_or_a_high_one_with_a_lead(
    recognizer, probabilities, expected_names
):
    get_threshold = recognizer.calibrations["free"].get_threshold
    llrs = {name: get_threshold(probability) for name, probability in probabilities.items()}
    assert find_duplicate_voices(llrs, recognizer) == expected_names
