"""Discovery and commands against a real Home Assistant.

VOXLATCH_HOMEASSISTANT names a Python (3.14 or later) with homeassistant, paho-mqtt and aiohasupervisor.
"""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harnesses.broker import Mosquitto
from tests.harnesses.daemon import CONTACT, DaemonHarness, make_silence
from tests.harnesses.speech import SampleClips
from tests.harnesses.waiting import find_free_port, wait_until

pytestmark = pytest.mark.release
PROBE = Path(__file__).parents[1] / "harnesses/home_assistant_probe.py"


def test_home_assistant_shows_the_door_and_operates_its_lock(tmp_path, corpus, roster):
    if not (python := os.environ.get("VOXLATCH_HOMEASSISTANT")):
        pytest.skip("needs Home Assistant (set VOXLATCH_HOMEASSISTANT)")

    def request_states(*call):
        print(json.dumps(call), file=probe.stdin, flush=True)
        states = json.loads(probe.stdout.readline())
        return {entity.partition(".voxlatch_front_")[2]: state for entity, state in states.items()}

    def wait_for_states(**expected):
        wait_until(lambda: request_states().items() >= expected.items(), expected)

    with ExitStack() as stack:
        broker, clips = stack.enter_context(Mosquitto(tmp_path)), SampleClips(corpus, roster)
        mqtt = {"url": broker.url, "remote_unlock": True, "remote_lockdown": True}
        door = stack.enter_context(
            DaemonHarness(tmp_path, roster, mqtt=mqtt, pins={"contact": CONTACT})
        ).start(piped=True)
        command = [python, "-P", PROBE, tmp_path, str(broker.port), str(find_free_port())]
        probe = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        wait_for_states(lock="off", door="on", microphone="off", journal="off", lockdown="off")
        door.feed(clips.member, make_silence(2))
        door.wait_for_event("granted")
        # The door's clock follows the piped audio, so buffered audio would end the next pulse at once.
        wait_until(lambda: door.get_status()["lock"] == "locked")
        wait_for_states(last_person=clips.name, event="granted", lock="off")
        request_states("button", "press", "button.voxlatch_front_unlock")
        wait_for_states(last_person=clips.name, event="unlocked", lock="on")
        request_states("switch", "turn_on", "switch.voxlatch_front_lockdown")
        wait_for_states(lockdown="on", lock="off")
        door.kill()
        wait_for_states(lock="unavailable")
        door.configure(mqtt={"url": broker.url})
        door.start(piped=True)
        remaining_entities = {"event", "last_person", "microphone", "journal", "lock"}
        wait_until(
            lambda: set(request_states()) == remaining_entities, "the removal of the disabled entities"
        )
        wait_for_states(lock="off")
        door.stop()
        door.configure(mqtt={"url": broker.url, "home_assistant": False})
        door.start(piped=True)
        wait_until(lambda: not request_states(), "the removal of the device")
