"""The challenge: up to three rounds of prompted digits, whose statistics accumulate until a decision."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import BLOCK_SAMPLES
from voxlatch.features.vad import Speech, Vad
from voxlatch.recognition.endpointing import AnswerEndpointer, DecisionPoint
from voxlatch.recognition.pipeline import GroupScorer, SufficientStatistics, verify_speaker
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.recognition.verdict import NAMING_RATE, AttemptSpeech, Verdict
from voxlatch.text.digits import DigitAlignment
from voxlatch.text.dtw import Indices

PROMPT_DIGITS = 4
MAX_ROUNDS = 3

_RETRY_RATE = 0.5  # the fraction of impostors who get another round; the thresholds assume that all do


def generate_prompt() -> str:
    """Return `PROMPT_DIGITS` unpredictable digits."""
    return f"{secrets.randbelow(10**PROMPT_DIGITS):0{PROMPT_DIGITS}}"


def parse_prompt(prompt: str) -> list[int]:
    if not re.fullmatch(f"[0-9]{{{PROMPT_DIGITS}}}", prompt):
        raise VoxlatchError(f"a prompt is {PROMPT_DIGITS} digits, such as 4071, not {prompt!r}")
    return [int(digit) for digit in prompt]


class AnswerSummary(NamedTuple):
    """The result of the speaker models for the digits of one answer."""

    frame_indices: Indices
    group: GroupScorer
    statistics: SufficientStatistics


class Challenge:
    """Scores answers against the speaker named by `claim`, or else against all who enrolled digits.

    `rate` is the false accept rate, and `min_rounds` answers must be correct.
    """

    def __init__(
        self, recognizer: Recognizer, claim: str | None = None, rate: float | None = None, min_rounds: int = 1
    ) -> None:
        self.recognizer, self._claim, self._min_rounds = recognizer, claim, min_rounds
        self._rate = rate or recognizer.stranger_rate
        self._candidates = [name for name in recognizer.names_by_text["digits"] if claim in (None, name)]
        self._group: GroupScorer | None = None  # fixed by the first correct answer
        self._statistics: SufficientStatistics | None = None  # of the correct answers
        self._correct_answers: list[tuple[Speech, list[int]]] = []
        self._round_count = 0
        self._has_ended = False

    def align_answer(self, speech: Speech, digits: list[int]) -> DigitAlignment | None:
        """Align `speech` with the templates of the candidate who fits it best."""
        if not (names := self._select_names(speech)):
            return None
        scorer = self.recognizer.template_scorer
        templates = [self.recognizer.get_templates(name, "digits") for name in names]
        if len(templates) > 1:
            scores = scorer.compute_scores(scorer.compute_statistics(speech, digits, templates))
            templates = [templates[int(scores.argmax())]]
        return DigitAlignment(speech, digits, templates[0], scorer)

    def summarize_answer(
        self, speech: Speech, digits: list[int], alignment: DigitAlignment, earlier: AnswerSummary | None
    ) -> AnswerSummary:
        """Run the speaker models, unless the `earlier` summary of this round is of the same frames."""
        if earlier and alignment.has_same_frames(earlier.frame_indices):
            return earlier
        group = self._group or self.recognizer.build_group("digits", self._select_names(speech))
        return AnswerSummary(
            alignment.aligned_indices, group, group.compute_statistics(alignment.aligned_speech, digits)
        )

    def decide_round(
        self,
        point: DecisionPoint,
        digits: list[int],
        alignment: DigitAlignment | None,
        earlier: AnswerSummary | None,
    ) -> Verdict:
        """Return the verdict of a round that prompted `digits` and ended at `point`."""
        if self._has_ended:
            return Verdict("expired")
        self._round_count += 1
        if not self.recognizer.names:
            verdict = Verdict("empty_roster")
        elif not point.windows:
            verdict = Verdict("no_speech")
        elif alignment and alignment.aligned_speech.duration_s:
            verdict = self._verify_answer(point.windows[0].speech, digits, alignment, earlier)
        else:
            verdict = self._explain_rejection(point.windows[0].speech, Verdict("stranger"), is_wrong=True)
        self._has_ended = verdict.reason != "again"
        answers = tuple(self._correct_answers)
        return replace(verdict, speech=AttemptSpeech("digits", answers)) if answers else verdict

    def _select_names(self, speech: Speech) -> list[str]:
        if self._group:
            return self._group.names
        return self._candidates if self._claim else self.recognizer.select_shortlist(speech, "digits")

    def _verify_answer(
        self, speech: Speech, digits: list[int], alignment: DigitAlignment, earlier: AnswerSummary | None
    ) -> Verdict:
        _, group, statistics = self.summarize_answer(speech, digits, alignment, earlier)
        statistics = self._statistics + statistics if self._statistics else statistics
        round_index, candidate_count = len(self._correct_answers), len(self._candidates)
        verdict = verify_speaker(group, statistics, self._rate, round_index, candidate_count)
        # A doubtful answer may be a recording of other digits, so its voice must not help the next round.
        if is_correct := self.recognizer.digit_check.is_correct(alignment):
            self._group, self._statistics = group, statistics
            self._correct_answers.append((alignment.aligned_speech, digits))
            if verdict.accepted and len(self._correct_answers) >= self._min_rounds:
                return replace(verdict, reason="challenge")
        if (
            self._round_count < MAX_ROUNDS
            and verdict.score >= group.calibration.get_threshold(_RETRY_RATE / candidate_count, round_index)
            and (is_correct or self.recognizer.digit_check.is_plausible(alignment))
        ):
            return replace(verdict, reason="again", speaker=None)
        rejection = replace(verdict, reason="stranger", speaker=None) if verdict.accepted else verdict
        return self._explain_rejection(speech, rejection, is_wrong=not is_correct)

    def _explain_rejection(self, speech: Speech, rejection: Verdict, *, is_wrong: bool) -> Verdict:
        """Identify the speaker with the text-independent models, to give `rejection` a specific reason."""
        recognizer, name = self.recognizer, None
        is_claimed = self._claim is not None and self._claim in recognizer.speakers
        group = recognizer.build_group("free", [str(self._claim)]) if is_claimed else recognizer.roster_scorer
        if group:
            name = verify_speaker(group, group.compute_statistics(speech), NAMING_RATE).speaker
        if name and "digits" not in recognizer.speakers[name]:
            return replace(rejection, reason="no_digits", resembles=name)
        if name and is_wrong:
            return replace(rejection, reason="wrong_digits", resembles=name)
        return replace(rejection, resembles=name or self._claim)


class ChallengeResponse:
    """One round of a challenge, as its audio arrives. Once there is a verdict, every call returns it."""

    def __init__(self, challenge: Challenge, prompt: str) -> None:
        analyzer = challenge.recognizer.analyzer
        self._challenge, self._digits = challenge, parse_prompt(prompt)
        self._vad, self._block_frames = Vad(analyzer), analyzer.block_frames
        self._endpointer = AnswerEndpointer(analyzer.arithmetic)
        self._summary: AnswerSummary | None = None
        self._verdict: Verdict | None = None

    def feed(self, samples: Samples) -> Verdict | None:
        """Process `samples`, and return the verdict once the answer has ended."""
        if self._verdict is None:
            points = filter(None, map(self._endpointer.process_block, self._vad.feed(samples)))
            self._verdict = next(filter(None, map(self._decide_point, points)), None)
        return self._verdict

    def finish(self) -> Verdict:
        """Decide at a timeout, or at the end of the audio."""
        if not (verdict := self.feed(np.zeros(BLOCK_SAMPLES, np.float32))):  # the last, incomplete block
            point = self._endpointer.finish()
            verdict = self._verdict = self._challenge.decide_round(
                point, self._digits, self._align_point(point), self._summary
            )
        return verdict

    def process_recording(self, chunks: Iterable[Samples]) -> Verdict:
        """Return the verdict on `chunks`. Audio after the verdict is not read."""
        return next(filter(None, map(self.feed, chunks)), None) or self.finish()

    def _align_point(self, point: DecisionPoint) -> DigitAlignment | None:
        return self._challenge.align_answer(point.windows[0].speech, self._digits) if point.windows else None

    def _decide_point(self, point: DecisionPoint) -> Verdict | None:
        """Return a verdict if the text check ends the round at `point`."""
        alignment = self._align_point(point)
        if not point.is_last:
            if not (alignment and self._challenge.recognizer.digit_check.is_correct(alignment)):
                return None
            if (frame_count := alignment.count_frames_to_wait()) > 0:
                self._endpointer.schedule_decision(-(-frame_count // self._block_frames))
                if alignment.aligned_speech.duration_s:  # the speaker models run during that wait
                    self._summary = self._challenge.summarize_answer(
                        point.windows[0].speech, self._digits, alignment, self._summary
                    )
                return None
        return self._challenge.decide_round(point, self._digits, alignment, self._summary)
