from tests.harnesses.audio import LOUDSPEAKER
from tests.harnesses.broker import Mosquitto
from tests.harnesses.daemon import LOCK


def parse_failures(result):
    return {line.split()[1]: line for line in result.stdout.splitlines() if line.startswith("FAILED")}


def test_a_healthy_door_passes_with_the_daemon_stopped_or_running(make_door, demo_roster, audio, broker):
    audio.start_noise_floor()
    door = make_door(demo_roster, audio, mqtt={"url": broker.url}, loudspeaker={"device": LOUDSPEAKER})
    stopped = door.run_command("check")
    running = door.start().run_command("check")
    for result in (stopped, running):
        assert result.returncode == 0, result.stdout
        assert "a decision on 3 s of speech takes" in result.stdout
        assert "a recording of a member opens this door" in result.stdout


def test_every_fault_is_reported_in_one_run(make_door, demo_roster, audio, tmp_path, stack):
    broker = stack.enter_context(Mosquitto(tmp_path, acl="topic read #\n"))
    door = make_door(
        demo_roster, audio, mqtt={"url": broker.url}, lock=LOCK | {"active_high": False}, state="door.toml/x"
    )
    (door.roster / "people.toml").write_text('[people.Nobody]\ndoors = "any"\nhours = "any"\n')
    result = door.run_command("check")
    failures = parse_failures(result)
    assert (result.returncode, set(failures)) == (1, {"roster", "journal", "microphone", "broker"})
    assert "Nobody" in failures["roster"]
    assert "no signal" in failures["microphone"]
    assert "denied a publish" in failures["broker"]
    assert "while the Pi boots" in result.stdout


def test_an_unknown_microphone_name_lists_the_available_devices(make_door, audio):
    result = make_door(None, audio, microphone={"device": "webcam"}).run_command("check")
    assert "'doormic'" in parse_failures(result)["microphone"]
