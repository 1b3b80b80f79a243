"""Routing audio to the listener or to the challenge, by the door's phase, and their verdicts to the door."""

from collections.abc import Callable

from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.daemon.adaptation_scheduler import AdaptationScheduler
from voxlatch.door.events import Timestamp
from voxlatch.door.policy import Policy
from voxlatch.door.state_machine import Door
from voxlatch.recognition.challenge import Challenge, ChallengeResponse
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.recognition.streaming import Listener, Purpose
from voxlatch.recognition.verdict import Verdict

_MIN_PAUSE_BLOCKS = 5  # the pause after which the door may play its prompt


class AudioRouter:
    """Feeds `door` with verdicts. `get_time` is called after scoring, so that latency shortens no pulse."""

    def __init__(
        self,
        door: Door,
        get_time: Callable[[], Timestamp],
        recognizer: Recognizer,
        scheduler: AdaptationScheduler | None = None,
    ) -> None:
        self._door, self._get_time = door, get_time
        self._recognizer, self._scheduler = recognizer, scheduler
        self._listener: Listener | None = None
        self._challenge: Challenge | None = None
        self._response: ChallengeResponse | None = None
        self._response_sample_count = 0

    @property
    def is_speech_active(self) -> bool:
        """Whether the speaker who requested a prompt has not paused yet."""
        return bool(self._listener and self._listener.vad.pause_blocks < _MIN_PAUSE_BLOCKS)

    def process_audio(self, samples: Samples) -> None:
        door = self._door
        if door.phase != "answering":
            self._response = None
        if door.phase == "called" and self._listener:
            list(self._listener.vad.feed(samples))
        elif door.is_listening(self._get_time()):
            self._process_unprompted_audio(samples)
        else:
            self._listener = None
            if door.phase == "answering":
                self._process_response_audio(samples)

    def finish(self) -> None:
        """Decide any attempt that is pending at the end of the input."""
        for verdict in self._listener.finish() if self._listener else []:
            self._dispatch_verdict(self._door.handle_verdict, verdict)
        self._listener = None
        if self._response:
            self._dispatch_verdict(self._door.handle_answer, self._response.finish())

    def _dispatch_verdict(self, handler: Callable[[Timestamp, Verdict], None], verdict: Verdict) -> None:
        if self._scheduler:
            self._scheduler.record_verdict(self._get_time(), verdict)
        handler(self._get_time(), verdict)

    def _get_false_accept_rate(self) -> float:
        factor = self._door.recent_failures.get_rate_factor(self._get_time().monotonic_s)
        return self._recognizer.stranger_rate * factor

    def _process_unprompted_audio(self, samples: Samples) -> None:
        listener = self._listener = self._listener or Listener(
            self._recognizer, _select_purpose(self._door.policy)
        )
        for block in listener.vad.feed(samples):
            listener.rate = self._get_false_accept_rate()
            listener.claim = self._door.claim if self._door.policy.code_first else None
            if verdict := listener.process_block(block):
                self._dispatch_verdict(self._door.handle_verdict, verdict)

    def _process_response_audio(self, samples: Samples) -> None:
        door = self._door
        if self._response is None:
            if door.round == 1 or self._challenge is None:
                min_rounds = door.recent_failures.get_min_rounds(self._get_time().monotonic_s)
                self._challenge = Challenge(
                    self._recognizer, door.claim, self._get_false_accept_rate(), min_rounds
                )
            self._response, self._response_sample_count = ChallengeResponse(self._challenge, door.digits), 0
        verdict = self._response.feed(samples)
        self._response_sample_count += len(samples)
        if verdict is None and self._response_sample_count >= door.policy.answer_s * RATE_HZ:
            verdict = self._response.finish()
        if verdict is not None:
            self._response = None
            self._dispatch_verdict(door.handle_answer, verdict)


def _select_purpose(policy: Policy) -> Purpose:
    """Return the listener's purpose. Like a phrase, a talk button or a code shows the intent to enter."""
    if policy.unlock_on == "challenge":
        return "greet"
    return "unlock" if policy.unlock_on == "voice" and not policy.listens_on_request else "identify"
