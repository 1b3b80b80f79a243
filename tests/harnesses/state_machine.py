"""The door's state machine on a simulated clock."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from voxlatch.door.events import Prompt, SpeechRequest, Timestamp
from voxlatch.door.inputs import Edge
from voxlatch.door.policy import Policy
from voxlatch.door.spoken_feedback import SpokenFeedback
from voxlatch.door.state_machine import Command, Door, PersistentDoorState
from voxlatch.recognition.verdict import Verdict
from voxlatch.roster.rules import parse_rules

RULES = parse_rules(
    """
    people.Ada = {doors = "any", hours = "any"}
    people.Bo = {doors = "any", hours = "any"}
    people.Cy = {doors = "any", hours = "any", disabled = true}
    """,
    Path("people.toml"),
    ["Ada", "Bo", "Cy", "Di"],
)
ADA, BO, CY = (Verdict("voice", name, 7) for name in ("Ada", "Bo", "Cy"))
STRANGER, ANSWER = Verdict("stranger"), Verdict("challenge", "Ada", 9)
WRONG_DIGITS = Verdict("wrong_digits", resembles="Ada")
PROMPT_REQUEST, AGAIN = Verdict("prompt", resembles="Ada"), Verdict("again")
REMOTE = {"remote_unlock": True, "remote_lockdown": True}


class DoorHarness:
    """A `Door` and its clock. Each method that sends an input returns the door's output as short strings."""

    def __init__(self, unlock_on="voice", is_door_open=False, **policy):
        self.policy = Policy("front", unlock_on, **policy)
        self.now = Timestamp(1000, datetime(2027, 3, 1, 12, tzinfo=UTC), True)
        self._digits = (f"{number:04}" for number in range(10_000))
        self._spoken_feedback, self.spoken_messages = SpokenFeedback(), []
        self.boot(PersistentDoorState(), is_door_open)

    def boot(self, stored_state, is_door_open=False):
        self.door = Door(
            self.policy, self._digits.__next__, self.now, stored_state, is_door_open=is_door_open
        )
        self.door.rules = RULES

    @property
    def is_unlocked(self):
        return self.door.lock_state.is_unlocked(self.now.monotonic_s)

    def drain_output(self):
        output, self.door.output = self.door.output, []
        self.spoken_messages += [
            message
            for item in output
            for message in self._spoken_feedback.select_messages(self.now.monotonic_s, item, self.door)
        ]
        return list(map(_summarize_output, output))

    def advance_clock(self, seconds):
        self.now = replace(
            self.now,
            monotonic_s=self.now.monotonic_s + seconds,
            local=self.now.local + timedelta(seconds=seconds),
        )

    def advance_and_tick(self, seconds=0, is_speech_active=False):
        self.advance_clock(seconds)
        self.door.tick(self.now, is_speech_active=is_speech_active)
        return self.drain_output()

    def send_verdicts(self, *verdicts):
        for verdict in verdicts:
            self.door.handle_verdict(self.now, verdict)
        return self.drain_output()

    def present_credential(self, name, credential="pin"):
        self.door.handle_credential(self.now, credential, name)
        return self.drain_output()

    def set_switch(self, name, closed=True):
        self.door.handle_edge(self.now, Edge(name, closed, self.now.monotonic_s))
        return self.drain_output()

    def send_command(self, command_name, age_s=0):
        self.advance_clock(0.01)
        self.door.handle_command(self.now, Command(command_name, self.now.local.timestamp() - age_s))
        return self.drain_output()

    def request_prompt(self):
        output = self.set_switch("talk_button") + self.advance_and_tick()
        self.door.handle_prompt_finished(self.now)
        return output

    def send_answer(self, verdict):
        self.door.handle_answer(self.now, verdict)
        return self.drain_output()


def _summarize_output(item):
    if isinstance(item, SpeechRequest):
        return "speak"
    return item.digits if isinstance(item, Prompt) else f"{item.event_type} {item.reason}"
