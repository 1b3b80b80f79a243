"""Turns a stream of free speech and phrases into verdicts: who spoke, or whether to give a prompt."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import islice, takewhile
from operator import add
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from voxlatch.audio.samples import Samples
from voxlatch.features.vad import Block, Speech, Vad, dilate_mask
from voxlatch.recognition.endpointing import (
    END_PAUSE_BLOCKS,
    MAX_ATTEMPT_BLOCKS,
    MIN_SPEECH_S,
    DecisionPoint,
    SpeechEndpointer,
    Window,
)
from voxlatch.recognition.pipeline import GroupScorer, SufficientStatistics, verify_speaker
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.recognition.verdict import NAMING_RATE, AttemptSpeech, Reason, Verdict
from voxlatch.roster.legacy.phrase_features import compute_legacy_phrase_features
from voxlatch.text.digits import EDGE_FRAMES
from voxlatch.text.phrase import (
    CLAIM_RATE,
    MAX_PHRASE_S,
    NEAR_MATCH_RATE,
    PHRASE_WORDS,
    compute_phrase_features,
)

Purpose = Literal[
    "identify",  # a phrase or free speech names anyone
    "unlock",  # those who have a phrase must say it
    "greet",  # the same, to call a prompt
]

PROMPTING_RATE = 0.05  # the fraction of strangers who get a prompt as a member without a phrase
NO_SPEECH = Verdict("no_speech")

_REIDENTIFY_INTERVAL_BLOCKS = 125  # 16 s, for someone who goes on talking after being identified
# From the least to the most informative.
_REJECTIONS: tuple[Reason, ...] = (
    "no_speech",
    "too_short",
    "no_phrase",
    "stranger",
    "ambiguous",
    "no_digits",
)


class PhraseMatch(NamedTuple):
    name: str
    words: Speech
    is_claim: bool  # or else only a near match


class Listener:
    """Gives one verdict for each attempt, and none for silence or noise.

    `rate` is the fraction of strangers that may be accepted. With a `claim`, such as from a PIN, speech is
    scored against that member alone. Both may be changed at any time.
    """

    def __init__(self, recognizer: Recognizer, purpose: Purpose = "identify") -> None:
        self._recognizer, self.purpose, self.rate = recognizer, purpose, recognizer.stranger_rate
        self.claim: str | None = None
        self.vad = Vad(recognizer.analyzer)
        self._endpointer = SpeechEndpointer(recognizer.speech_detector, recognizer.arithmetic)
        self._statistics: WeakKeyDictionary[Speech, tuple[list[str], SufficientStatistics]] = (
            WeakKeyDictionary()
        )
        self._rejection: Verdict | None = None  # the most informative one of this attempt
        self._has_near_match = False
        self._superseded_rejections: list[Verdict] = []  # in a queue, when the next speaker was accepted
        self._verdict_block_indices: dict[str | None, int] = {}  # by speaker, since the last long pause
        self._utterance: list[Block] = []  # since the last long pause, for adaptation
        self._block_count = 0

    def feed(self, samples: Samples) -> list[Verdict]:
        return [verdict for block in self.vad.feed(samples) if (verdict := self.process_block(block))]

    def process_block(self, block: Block) -> Verdict | None:
        self._block_count += 1
        if block.pause_blocks < END_PAUSE_BLOCKS and len(self._utterance) < MAX_ATTEMPT_BLOCKS:
            self._utterance.append(block)
        verdict = self._decide(self._endpointer.process_block(block))
        if block.pause_blocks >= END_PAUSE_BLOCKS:
            self._verdict_block_indices, self._utterance = {}, []
        return verdict or (self._superseded_rejections.pop(0) if self._superseded_rejections else None)

    def collect_utterance(self, blocks: Iterable[Block]) -> None:
        """Keep the rest of the utterance for adaptation, without scoring it."""
        rest = takewhile(lambda block: block.pause_blocks < END_PAUSE_BLOCKS, blocks)
        self._utterance += islice(rest, MAX_ATTEMPT_BLOCKS - len(self._utterance)) if self._utterance else ()

    def finish(self) -> list[Verdict]:
        """Return the remaining verdicts, at the end of the audio."""
        verdict = self._decide(self._endpointer.finish())
        superseded, self._superseded_rejections = self._superseded_rejections, []
        return [verdict, *superseded] if verdict else superseded

    def process_recording(self, blocks: Iterable[Block], earlier: Verdict = NO_SPEECH) -> Verdict:
        """Return the verdict of the first attempt that succeeds, or else the most informative rejection."""
        best = earlier
        for verdict in () if _is_success(best) else filter(None, map(self.process_block, blocks)):
            if _is_success(best := select_best_verdict(best, verdict)):
                break
        return best if _is_success(best) else reduce(select_best_verdict, self.finish(), best)

    def _decide(self, point: DecisionPoint | None) -> Verdict | None:
        if point is None:
            return None
        if point.is_speech and not self._rejection:
            self._rejection = Verdict("too_short")
        for window in point.windows:
            for verify in (self._verify_phrase, self._verify_free_speech):
                if (verdict := verify(window, point)) and _is_success(verdict):
                    return self._report_success(verdict)
                if verdict:
                    self._rejection = select_best_verdict(self._rejection or verdict, verdict)
        rejection = self._rejection
        if rejection and rejection.by_phrase and point.is_pause:
            self._endpointer.restart()  # one phrase is one attempt, however quickly the next follows
        elif not point.is_last:
            return None
        elif self._has_near_match:  # only now, since more of the phrase could have made it a claim
            return self._report_success(Verdict("prompt"))
        identified, self._verdict_block_indices, self._rejection, self._utterance = (
            self._verdict_block_indices,
            {},
            None,
            [],
        )
        self._has_near_match = False
        # What follows a verdict without a long pause is mostly the rest of that utterance.
        return None if identified and rejection and rejection.resembles in (None, *identified) else rejection

    def _report_success(self, verdict: Verdict) -> Verdict | None:
        """Start a new attempt, since the next in a queue may speak at once. Return None for a repetition."""
        self._endpointer.restart()
        rejection, self._rejection, self._has_near_match = self._rejection, None, False
        if (
            verdict.accepted
            and rejection
            and rejection.resembles not in (None, verdict.speaker, *self._verdict_block_indices)
        ):
            self._superseded_rejections.append(
                Verdict("too_short", score=rejection.score, resembles=rejection.resembles)
            )
        block_index = self._verdict_block_indices.get(verdict.speaker)
        if block_index is not None and self._block_count < block_index + _REIDENTIFY_INTERVAL_BLOCKS:
            return None
        self._verdict_block_indices[verdict.speaker] = self._block_count
        return verdict

    @property
    def _accepts_free_speech(self) -> bool:
        recognizer = self._recognizer
        return self.purpose == "identify" or len(recognizer.names_by_text["phrase"]) < len(recognizer.names)

    @property
    def _rate_per_path(self) -> float:
        """A stranger's speech is tried both as a phrase and as free speech, so the two share the rate."""
        return self.rate / (
            2 if self._recognizer.names_by_text["phrase"] and self._accepts_free_speech else 1
        )

    def _verify_phrase(self, window: Window, point: DecisionPoint) -> Verdict | None:
        match = match_phrase(window.speech, self._recognizer)
        if not match or self.claim not in (None, match.name):
            return None
        if not match.is_claim:
            self._has_near_match |= self.purpose == "greet" and bool(self._recognizer.names_by_text["digits"])
            return None
        speech = AttemptSpeech("phrase", [(match.words, PHRASE_WORDS)])
        if self.purpose == "greet":
            return self._check_digits_enrolled(
                match.name, Verdict("prompt", resembles=match.name, speech=speech)
            )
        group = self._recognizer.build_group("phrase", [match.name])
        verdict = verify_speaker(
            group, group.compute_statistics(match.words, PHRASE_WORDS), self._rate_per_path
        )
        if verdict.accepted:
            return replace(verdict, reason="phrase", speech=speech)
        return replace(verdict, resembles=match.name, speech=speech)

    def _verify_free_speech(self, window: Window, point: DecisionPoint) -> Verdict | None:
        recognizer, is_greeting = self._recognizer, self.purpose == "greet"
        if not point.is_speech:
            return None
        if not (group := recognizer.roster_scorer):
            return Verdict("empty_roster")
        if self.claim and self.claim not in recognizer.speakers:
            return Verdict("stranger")
        if not self._accepts_free_speech:
            return Verdict("no_phrase")
        if not (point.has_new_segment and window.segments):
            return None
        group = recognizer.build_group("free", [self.claim]) if self.claim else group
        statistics = reduce(add, (self._get_statistics(group, segment) for segment in window.segments))
        rate = max(self.rate, PROMPTING_RATE) if is_greeting else self._rate_per_path
        verdict = verify_speaker(group, statistics, rate)
        verdict = replace(verdict, speech=AttemptSpeech("free", free_speech_blocks=self._utterance))
        if (name := verdict.speaker) and self.purpose != "identify" and "phrase" in recognizer.speakers[name]:
            return replace(verdict, reason="no_phrase", speaker=None, resembles=name)
        if is_greeting and (name or verdict.reason == "ambiguous"):
            return self._check_digits_enrolled(
                name, Verdict("prompt", score=verdict.score, speech=verdict.speech)
            )
        if not name and verdict.score >= group.calibration.get_threshold(NAMING_RATE):
            return replace(verdict, resembles=verify_speaker(group, statistics, NAMING_RATE).speaker)
        return verdict

    def _get_statistics(self, group: GroupScorer, segment: Speech) -> SufficientStatistics:
        """The papers' GMMs have statistics for each speaker, so a cached value is valid for one group."""
        if segment not in self._statistics or self._statistics[segment][0] != group.names:
            self._statistics[segment] = group.names, group.compute_statistics(segment)
        return self._statistics[segment][1]

    def _check_digits_enrolled(self, name: str | None, prompt: Verdict) -> Verdict:
        if name and "digits" not in self._recognizer.speakers[name]:
            return Verdict("no_digits", score=prompt.score, resembles=name)
        return prompt


def match_phrase(speech: Speech, recognizer: Recognizer) -> PhraseMatch | None:
    """Find the member whose phrase `speech` is or nearly is, whoever says it."""
    arithmetic, check = recognizer.arithmetic, recognizer.phrase_check
    phrase_count = len(recognizer.names_by_text["phrase"])
    if not check or not phrase_count or speech.duration_s > MAX_PHRASE_S:
        return None
    names = recognizer.select_shortlist(speech, "phrase")
    phrases = [recognizer.get_templates(name, "phrase") for name in names]
    compute_features = compute_phrase_features if phrases[0].phonetic else compute_legacy_phrase_features
    features, masks = compute_features(speech, phrases, recognizer.template_scorer)
    log_odds = check.compute_log_odds(features, arithmetic)
    best = int(log_odds.argmax())
    words = speech.apply_mask(dilate_mask(masks[best], EDGE_FRAMES))
    near_threshold, claim_threshold = arithmetic.from_float(
        [check.get_threshold(rate, phrase_count) for rate in (NEAR_MATCH_RATE, CLAIM_RATE)]
    )
    if log_odds[best] < near_threshold or words.duration_s < MIN_SPEECH_S / 2:
        return None
    return PhraseMatch(names[best], words, bool(log_odds[best] >= claim_threshold))


def select_best_verdict(first: Verdict, second: Verdict) -> Verdict:
    """Return a success, or else the more informative rejection."""
    return max(first, second, key=_rank_verdict)


def _is_success(verdict: Verdict) -> bool:
    return verdict.accepted or verdict.reason == "prompt"


def _rank_verdict(verdict: Verdict) -> tuple[bool, bool, bool, int, float]:
    rank = _REJECTIONS.index(verdict.reason) if verdict.reason in _REJECTIONS else len(_REJECTIONS)
    return _is_success(verdict), verdict.by_phrase, verdict.resembles is not None, rank, verdict.score
