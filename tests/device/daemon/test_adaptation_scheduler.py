"""The attempts that the door selects for adaptation."""

from datetime import UTC, datetime

import pytest

from voxlatch.daemon.adaptation_scheduler import AdaptationScheduler
from voxlatch.door.events import Event, Timestamp
from voxlatch.recognition.verdict import AttemptSpeech, Verdict

SPEECH = AttemptSpeech("free")
ADA, REJECTED = Verdict("voice", "Ada", speech=SPEECH), Verdict("stranger", speech=SPEECH)
GREETING, ANSWER = (
    Verdict("prompt", resembles="Ada", speech=SPEECH),
    Verdict("challenge", "Ada", speech=SPEECH),
)


class FakeRoster:
    def __init__(self):
        self.adaptations = []

    def learn(self, verdict, when, speaker):
        self.adaptations.append((verdict.reason, speaker))


@pytest.mark.parametrize(
    ("verdicts", "delay_s", "event", "expected"),
    [
        ([REJECTED, ADA], 0, ("granted", "voice", "Ada"), [("voice", "Ada")]),
        ([GREETING, ANSWER], 0, ("granted", "challenge", "Ada"), [("prompt", "Ada"), ("challenge", "Ada")]),
        ([ADA], 0, ("denied", "throttled", "Ada"), []),
        ([REJECTED], 20, ("granted", "card", "Bo"), [("stranger", "Bo")]),
        ([REJECTED], 70, ("granted", "pin", "Bo"), []),
        ([GREETING], 20, ("granted", "pin", "Bo"), []),
        ([ADA], 20, ("granted", "pin", "Bo"), []),
    ],
)
def test_only_an_entry_triggers_adaptation_and_only_of_its_speaker(verdicts, delay_s, event, expected):
    roster, time = FakeRoster(), datetime(2027, 3, 1, tzinfo=UTC)
    scheduler = AdaptationScheduler(lambda: roster, is_offline=True)
    for verdict in verdicts:
        scheduler.record_verdict(Timestamp(0, time, True), verdict)
    scheduler.tick(delay_s)
    scheduler.handle_event(Timestamp(delay_s, time, True), Event(*event))
    scheduler.close()
    assert roster.adaptations == expected
