"""Spoken feedback, two-factor entry and retry statistics, with recorded speech."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.signal import correlate

from tests.harnesses.audio import LOUDSPEAKER
from tests.harnesses.daemon import make_silence, summarize_events
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker, SampleClips
from tests.harnesses.trainer import MEMBERS
from tests.harnesses.waiting import wait_until
from voxlatch import Roster
from voxlatch.audio.pcm import BLOCK_SAMPLES
from voxlatch.audio.prompts import PromptAudio
from voxlatch.audio.samples import RATE_HZ
from voxlatch.daemon.audio_router import AudioRouter
from voxlatch.door.events import Event, Timestamp
from voxlatch.door.policy import Policy
from voxlatch.door.state_machine import Door, PersistentDoorState
from voxlatch.roster.rules import read_rules


def test_a_voice_door_plays_a_rejection_to_an_impostor_and_a_welcome_to_a_member(
    make_door, demo_roster, clips, audio
):
    make_door(demo_roster, audio, loudspeaker={"device": LOUDSPEAKER}).start()
    read_playback, prompt_audio = audio.start_capture(), PromptAudio()

    def has_played(message):
        expected, samples = prompt_audio.render_messages([message]), read_playback()
        return len(samples) > len(expected) and correlate(samples, expected, "valid").max() > 0.9 * (
            expected @ expected
        )

    audio.play_audio(clips.impostor)
    wait_until(lambda: has_played("again"), "the refusal")
    assert not has_played("welcome")
    audio.play_audio(np.concatenate([make_silence(0.5), clips.member]))
    wait_until(lambda: has_played("welcome"), "the welcome")


def run_two_factor_attempt(roster_directory, unlock_on, holder, samples):
    """Return the decisions of a two-factor door on `samples` after the PIN of `holder`. Prompts are 4071."""
    elapsed_s, roster = 0, Roster.open(roster_directory)

    def get_time():
        return Timestamp(elapsed_s, datetime(2027, 3, 1, tzinfo=UTC), True)

    door = Door(
        Policy("front", unlock_on, keypad="claims"), lambda: "4071", get_time(), PersistentDoorState()
    )
    door.rules, router = (
        read_rules(roster_directory, roster.names),
        AudioRouter(door, get_time, roster.recognizer),
    )
    door.handle_credential(get_time(), "pin", holder)
    for offset in range(0, len(samples), BLOCK_SAMPLES):
        door.tick(get_time(), is_speech_active=router.is_speech_active)
        door.handle_prompt_finished(get_time())
        elapsed_s = offset / RATE_HZ
        router.process_audio(samples[offset : offset + BLOCK_SAMPLES])
    return [(event.event_type, event.speaker) for event in door.output if isinstance(event, Event)]


def test_free_speech_is_accepted_only_after_the_speakers_own_pin(corpus, roster):
    clips = SampleClips(corpus, roster)
    other_name = next(name for name in MEMBERS if name != clips.name)
    assert run_two_factor_attempt(roster, "voice", clips.name, clips.member) == [("granted", clips.name)]
    assert run_two_factor_attempt(roster, "voice", other_name, clips.member) == [("denied", None)]


@pytest.mark.parametrize("unlock_on", ["voice", "challenge"])
def test_a_phrase_or_an_answer_is_accepted_only_after_the_speakers_own_pin(phrase_roster, corpus, unlock_on):
    ada, bo, *_ = PHRASE_SPEAKERS
    member = PhraseSpeaker(corpus, ada)
    utterance = member.speak_digits("4071") if unlock_on == "challenge" else member.speak_phrase()
    samples = np.concatenate([make_silence(0.5), utterance, make_silence(3)])
    assert run_two_factor_attempt(phrase_roster, unlock_on, ada, samples) == [("granted", ada)]
    assert ("granted", ada) not in (
        decisions := run_two_factor_attempt(phrase_roster, unlock_on, bo, samples)
    )
    assert ("granted", bo) not in decisions


def test_a_missing_keypad_is_reported_and_a_voice_alone_does_not_unlock(make_door, demo_roster, clips):
    door = make_door(demo_roster, keypad={"role": "claims", "device": "no such pad"})
    assert summarize_events(door.run_with_audio(clips.member)) == [("fault", "keypad", None)]
    findings = door.run_command("check").stdout
    assert "no free keyboard matches 'no such pad'" in findings
    assert f"no PIN or card that this door reads, so refused here: {clips.name}" in findings


def test_status_lists_a_member_who_entered_after_three_failures(make_door, demo_roster, clips):
    door = make_door(demo_roster)
    events = door.run_with_audio(*[clips.impostor] * 3, clips.member)
    assert [(event["speaker"], event["rounds"]) for event in events] == [(None, 1)] * 3 + [(clips.name, 1)]
    status = json.loads(door.run_command("status", "--json").stdout)
    assert [(entry["name"], entry["refusals"]) for entry in status["struggling"]] == [(clips.name, 3)]
    assert f"{clips.name}: 1 of the last 1 visits" in door.run_command("status").stdout
