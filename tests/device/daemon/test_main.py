"""The whole daemon, with PortAudio, Mosquitto and attendance. Only the pins are fakes."""

import time

import psutil
import pytest

from tests.harnesses.attendance import AttendanceHarness
from tests.harnesses.daemon import (
    CONTACT,
    EXIT,
    LED,
    LOCK,
    MOCK_PINS_ENV,
    RELAY,
    make_silence,
    summarize_events,
    write_wave,
)
from tests.harnesses.speech import SampleClips
from tests.harnesses.waiting import find_free_port, wait_until

HEALTH_TOPIC, COMMAND_TOPIC = "voxlatch/front/health", "voxlatch/front/command"


def test_only_a_members_real_speech_causes_a_pulse_and_an_attendance_row(
    make_door, corpus, roster, audio, broker, stack, tmp_path
):
    real_clips = SampleClips(corpus, roster)
    attendance = stack.enter_context(AttendanceHarness(tmp_path, broker))
    door = make_door(roster, audio, mqtt={"url": broker.url}).start()
    for samples in (real_clips.stranger, real_clips.noise, make_silence(1)):
        audio.play_audio(samples)
    assert door.wait_for_event("denied")["speaker"] is None
    assert door.pins.read_levels(RELAY) == "0"
    audio.play_audio(real_clips.member)
    granted = door.wait_for_event("granted")
    wait_until(lambda: door.pins.read_levels(RELAY) == "010")
    wait_until(
        lambda: granted["id"] in [row["id"] for row in attendance.export_rows("--events")], "the event"
    )
    assert door.stop() == 0
    assert door.pins.read_levels(RELAY) == "010"
    assert summarize_events(door.read_events("granted")) == [("granted", "voice", real_clips.name)]
    (row,) = attendance.export_rows()
    assert real_clips.name in row.values()


def test_an_input_file_runs_faster_than_real_time_and_its_events_are_delivered(
    make_door, demo_roster, clips, broker, observer
):
    door = make_door(demo_roster, mqtt={"url": broker.url}, direction="in")
    # In real time, the silence alone would exceed the test's timeout.
    events = door.run_with_audio(clips.member, make_silence(200), clips.impostor, clips.member[:-32_000])
    granted = ("granted", "voice", clips.name)
    assert summarize_events(events) == [granted, ("denied", "stranger", None), granted]
    assert {event["direction"] for event in events} == {"in"}
    wait_until(lambda: observer.get_json_payloads("voxlatch/front/event") == events)


def test_a_door_opens_without_broker_or_disk(make_door, demo_roster, clips):
    door = make_door(
        demo_roster, state="door.toml/state", mqtt={"url": f"mqtt://127.0.0.1:{find_free_port()}"}
    )
    assert summarize_events(door.run_with_audio(clips.member)) == [
        ("fault", "journal", None),
        ("granted", "voice", clips.name),
    ]


def test_a_door_without_a_lock_identifies(make_door, demo_roster, clips):
    assert summarize_events(make_door(demo_roster, lock=None).run_with_audio(clips.member)) == [
        ("identified", "voice", clips.name)
    ]


def test_a_door_without_a_roster_admits_nobody(make_door, clips):
    assert make_door().run_with_audio(clips.member) == []


def test_the_rules_deny_a_recognized_member_and_status_shows_the_reason(make_door, demo_roster, clips):
    door = make_door(demo_roster)
    (door.roster / "people.toml").write_text(f'[people."{clips.name}"]\ndoors = "back"\nhours = "any"\n')
    assert summarize_events(door.run_with_audio(clips.member)) == [("denied", "wrong_door", clips.name)]
    status = door.run_command("status")
    assert (status.returncode, f"{clips.name}  wrong_door: not allowed" in status.stdout) == (3, True)


def test_throttling_survives_a_restart_and_reserves_the_next_attempt_for_a_member(
    make_door, demo_roster, clips
):
    door = make_door(demo_roster, limits={"wait_s": 120})
    events = door.run_with_audio(*[clips.impostor] * 5)
    assert summarize_events(events)[-1] == ("alarm", "repeated_failures", None)
    events = door.run_with_audio(clips.member, make_silence(120), clips.impostor, clips.member)
    assert summarize_events(events) == [
        ("denied", "throttled", clips.name),
        ("denied", "throttled", None),
        ("granted", "voice", clips.name),
    ]


def test_an_input_file_never_drives_real_pins(make_door, tmp_path):
    door = make_door()
    result = door.run_command("run", "--input", write_wave(tmp_path / "input.wav", make_silence(1)))
    assert (result.returncode, door.pins.read_writes(RELAY)) == (1, [])
    assert "real pins" in result.stderr


@pytest.mark.parametrize("invalid_part", ["input", "setting", "model"])
def test_an_invalid_input_setting_or_model_exits_with_a_one_line_error(
    make_door, demo_roster, invalid_part, tmp_path
):
    door = make_door(demo_roster, **({"rooster": "x"} if invalid_part == "setting" else {}))
    if invalid_part == "model":
        min((door.roster / "models").iterdir()).write_bytes(b"corrupt")
    result = door.run_command("run", "--input", door.config, env=MOCK_PINS_ENV)
    expected_text = {"input": "not a readable recording", "setting": "rooster", "model": "damaged"}[
        invalid_part
    ]
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (1, "", False)
    assert expected_text in result.stderr.splitlines()[-1]


def test_a_second_daemon_on_one_journal_is_rejected(make_door):
    door = make_door().start(piped=True)
    assert "already using" in door.run_command("run", "--input", "-", env=MOCK_PINS_ENV, input="").stderr


def test_the_daemon_loads_no_heavy_library(make_door, demo_roster, broker, observer):
    door = make_door(demo_roster, mqtt={"url": broker.url}).start(piped=True)
    wait_until(lambda: observer.get_json_payloads(HEALTH_TOPIC))
    loaded = " ".join(mapping.path for mapping in psutil.Process(door.process.pid).memory_maps())
    assert [name for name in ("/av/", "/scipy/", "/onnxruntime/") if name in loaded] == []


def test_switches_operate_the_lock_and_their_initial_levels_cause_no_event(make_door, audio):
    pins = {"exit_button": EXIT, "contact": CONTACT, "led": LED}
    door = make_door(None, audio, pins=pins, lock=LOCK | {"seconds": 60})
    door.pins.ground(EXIT)
    door.start()
    door.pins.release(EXIT)
    door.pins.ground(CONTACT)
    wait_until(lambda: door.get_status()["contact"] == "closed")
    assert (door.read_events(), door.pins.read_levels(RELAY)) == ([], "0")
    door.pins.press(EXIT)
    door.pins.release(CONTACT)
    wait_until(lambda: door.get_status().items() >= {"contact": "open", "lock": "unlocked"}.items())
    time.sleep(1)  # a shorter opening would count as contact bounce
    door.pins.ground(CONTACT)
    wait_until(lambda: door.pins.read_levels(RELAY) == "010" == door.pins.read_levels(LED))
    time.sleep(1.1)  # an earlier opening would be within the grace period
    door.pins.release(CONTACT)
    door.wait_for_event("alarm")
    assert summarize_events(door.read_events()) == [("exit", "button", None), ("alarm", "forced", None)]


def test_only_a_fresh_command_is_executed_and_a_lockdown_survives_a_kill(make_door, broker, observer):
    def make_command(command_name, age_s=0):
        return {"command": command_name, "time": time.time() - age_s}

    door = make_door(mqtt={"url": broker.url, "remote_unlock": True, "remote_lockdown": True})
    observer.publish(COMMAND_TOPIC, make_command("unlock", -5), retain=True)
    door.start(piped=True)
    wait_until(lambda: observer.get_json_payloads(HEALTH_TOPIC))
    observer.publish(COMMAND_TOPIC, make_command("unlock"), retain=True)
    fresh_command = make_command("unlock")
    for payload in [
        "UNLOCK",
        make_command("unlock", 60),
        fresh_command,
        fresh_command,
        make_command("lockdown"),
    ]:
        observer.publish(COMMAND_TOPIC, payload)
    door.wait_for_event("lockdown")
    assert summarize_events(door.read_events()) == [
        ("unlocked", "remote", None),
        ("lockdown", "started", None),
    ]
    assert "it is retained" in door.read_log()
    door.kill()
    wait_until(lambda: observer.get_payloads("voxlatch/front/availability")[-1] == "offline", "the last will")
    assert door.start(piped=True).get_status()["lockdown"]
