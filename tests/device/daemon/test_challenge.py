"""The spoken challenge, through the real daemon."""

import itertools
import shutil

import numpy as np
from scipy.signal import correlate

from tests.harnesses.audio import LOUDSPEAKER, AudioHarness
from tests.harnesses.daemon import CHALLENGE_LOCK, RELAY, TALK, make_silence, summarize_events
from tests.harnesses.demo_voices import AWB, VOICES, read_clip, run_challenge, speak_digits
from tests.harnesses.waiting import wait_until
from voxlatch import Roster
from voxlatch.adapters.audiofile import read_audio
from voxlatch.audio.prompts import BUNDLED_DIRECTORY
from voxlatch.audio.samples import RATE_HZ
from voxlatch.recognition.challenge import generate_prompt

CHALLENGE_SETTINGS = {"lock": CHALLENGE_LOCK, "loudspeaker": {"device": LOUDSPEAKER}}


def transcribe_digits(samples):
    """Return the digits in `samples`, located by normalized cross-correlation with the bundled clips."""
    matches = []
    for digit in "0123456789":
        template = read_audio(BUNDLED_DIRECTORY / f"{digit}.opus")
        loud_indices = np.flatnonzero(np.abs(template) > 0.1 * np.abs(template).max())
        template = template[loud_indices[0] : loud_indices[-1]]
        energy = correlate(samples.astype(float) ** 2, np.ones(len(template)), "valid")
        similarity = correlate(samples, template, "valid") / np.sqrt(
            np.maximum(energy, 1e-3) * (template @ template)
        )
        while similarity[offset := similarity.argmax()] > 0.9:
            matches.append((offset, digit))
            similarity[max(0, offset - 2000) : offset + 2000] = 0
    return "".join(digit for _, digit in sorted(matches))


def has_beep(samples):
    recent = samples[-2 * RATE_HZ :]
    tone = np.exp(2j * np.pi * 1320 * np.arange(1200) / RATE_HZ)
    return len(recent) >= RATE_HZ and np.abs(correlate(recent, tone, "valid")).max() > 150


def test_repeating_the_digits_from_the_loudspeaker_unlocks(make_door, demo_roster, audio, broker, observer):
    door = make_door(
        demo_roster, audio, **CHALLENGE_SETTINGS, pins={"talk_button": TALK}, mqtt={"url": broker.url}
    )
    door.seed_prompts().start()
    read_playback, offset = audio.start_capture(), 0
    wait_until(lambda: observer.get_payloads("voxlatch/front/health"), "the door's connection")
    door.pins.press(TALK)
    for event_count in itertools.count(1):
        if (event := door.wait_for_event(None, event_count))["event_type"] != "prompt":
            break
        wait_until(lambda offset=offset: has_beep(read_playback()[offset:]), "the beep")
        playback = read_playback()
        audio.play_audio(np.concatenate([make_silence(0.4), speak_digits(event["digits"]), make_silence(2)]))
        assert transcribe_digits(playback[offset:]) == event["digits"]
        assert observer.get_json_payloads("voxlatch/front/prompt")[event_count - 1] == event
        offset = len(playback)
    assert summarize_events([event]) == [("granted", "challenge", AWB)]
    wait_until(lambda: door.pins.read_levels(RELAY) == "010")


def test_the_echo_of_a_prompt_is_not_accepted_as_its_answer(make_door, demo_roster, stack, tmp_path):
    """In this worst case, the door plays the prompt in an enrolled voice directly into its microphone."""
    shutil.copytree(VOICES / "awb/answers", tmp_path / "awb")
    settings = {"loudspeaker": {"device": LOUDSPEAKER, "digits": "awb"}, "limits": {"answer_s": 3}}
    audio = stack.enter_context(AudioHarness(echo=True))
    door = make_door(demo_roster, audio, **CHALLENGE_SETTINGS | settings, pins={"talk_button": TALK})
    door.start().pins.press(TALK)
    assert door.wait_for_event("denied")["reason"] == "expired"
    assert door.pins.read_levels(RELAY) == "0"


def test_impostors_and_replays_are_denied_and_a_member_is_granted_and_adapted(make_door, demo_roster):
    door = make_door(demo_roster, **CHALLENGE_SETTINGS).seed_prompts().start(piped=True)
    phrase, adapted_directory = read_clip("awb/says-phrase"), door.directory / "state/learnt"

    def speak_as_impostor(digits):
        return np.concatenate([read_audio(BUNDLED_DIRECTORY / f"{digit}.opus") for digit in digits])

    def speak_other_digits(digits):
        return speak_digits((int(digit) + 3) % 10 for digit in digits)

    denials = [
        run_challenge(door, read_clip("rms/says-phrase")),
        run_challenge(door, phrase, speak_as_impostor),
        run_challenge(door, phrase, speak_other_digits),
    ]
    assert [(event["event_type"], event["speaker"]) for event in denials] == [("denied", None)] * 3
    assert ["digits" in event for event in denials] == [False, True, True]
    assert denials[-1]["reason"] == "wrong_digits"
    assert door.stop() == 0  # completes any pending adaptation
    assert not adapted_directory.exists()

    event = run_challenge(door.start(piped=True), phrase)
    assert summarize_events([event]) == [("granted", "challenge", AWB)]
    assert door.stop() == 0
    enrolled, adapted = Roster.open(door.roster), Roster.open(door.roster, adapted_directory.parent)
    assert adapted.identify(phrase).score > enrolled.identify(phrase).score


def test_a_member_without_digits_is_denied_and_check_warns_of_it(make_door, demo_roster, clips):
    door = make_door(demo_roster, **CHALLENGE_SETTINGS)
    assert summarize_events(door.run_with_audio(clips.member)) == [("denied", "no_digits", None)]
    assert any(
        "no digits" in line and clips.name in line for line in door.run_command("check").stdout.splitlines()
    )


def test_a_challenge_door_does_not_start_without_its_loudspeaker(make_door, audio):
    result = make_door(None, audio, **CHALLENGE_SETTINGS | {"loudspeaker": {"device": "gone"}}).run_command(
        "run", timeout=60
    )
    assert (result.returncode, "no loudspeakers match 'gone'" in result.stderr) == (1, True)


def test_every_digit_occurs_at_every_prompt_index():
    prompts = [generate_prompt() for _ in range(2000)]
    assert [len(set(column)) for column in zip(*prompts, strict=True)] == [10] * 4
