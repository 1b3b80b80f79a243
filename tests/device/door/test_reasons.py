from typing import get_args

from voxlatch.door.reasons import DENIAL_EXPLANATIONS, NOISE_ADVICE, explain_denial
from voxlatch.recognition.verdict import Reason
from voxlatch.roster.rules import DenialReason


def test_every_denial_reason_of_the_recognizer_and_the_rules_has_advice():
    reasons = {*get_args(Reason), *get_args(DenialReason)} - {
        "voice",
        "phrase",
        "challenge",
        "prompt",
        "again",
    }
    assert [reason for reason in reasons if not explain_denial(reason).advice] == []


def test_noise_replaces_the_advice_only_for_acoustic_rejections():
    explanation = explain_denial("stranger", noisy=True)
    assert (explanation.description, explanation.advice) == (
        "the voice was not recognized, and it was noisy",
        NOISE_ADVICE,
    )
    assert explain_denial("outside_hours", noisy=True).advice == DENIAL_EXPLANATIONS["outside_hours"].advice
