"""`voxlatchd check`: tests each component of the door without unlocking it.

A running daemon holds the pins, the keypad and the sound card, so their state comes from its status instead.
"""

import logging
import os
import queue
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from voxlatch.audio import portaudio
from voxlatch.audio.pcm import compute_level_db
from voxlatch.audio.prompts import PromptAudio
from voxlatch.audio.samples import RATE_HZ
from voxlatch.audio.sound_card import SoundCard
from voxlatch.daemon import control
from voxlatch.daemon.failover_journal import JOURNAL_FILE, is_corruption_error
from voxlatch.daemon.journal import JOURNAL_ERRORS, verify_journal
from voxlatch.daemon.journal_salvage import DAMAGED_PREFIX
from voxlatch.daemon.keypad import open_keypad
from voxlatch.daemon.roster_watcher import LoadedRoster, load_roster
from voxlatch.daemon.state import load_door_state
from voxlatch.errors import VoxlatchError
from voxlatch.hardware import gpio
from voxlatch.hardware.clock import WallClock
from voxlatch.mqtt.connection import Connection
from voxlatch.mqtt.schema import build_topic
from voxlatch.paths import is_directory, path_exists
from voxlatch.recognition.streaming import Listener
from voxlatch.roster.adaptation_store import find_damaged_models
from voxlatch.roster.rules import CLOSED_DAYS_WARNING, is_near_miss
from voxlatch.settings import Settings

Finding = tuple[Literal["ok", "warning", "FAILED"], str]

_CAPTURE_S, _BROKER_TIMEOUT_S, _SPEECH_S = 2, 8, 3
_MIN_LEVEL_DB, _MAX_LEVEL_DB = -100, -12
_LAST_PULLED_UP_PIN = 8  # until the daemon claims them, GPIO 0 to 8 are pulled up and the others down


def run_self_test(settings: Settings) -> bool:
    """Print each finding, and return whether none failed."""
    logging.disable()  # the other modules would log what is printed here
    self_test, passed = SelfTest(settings), True
    checks = {
        "settings": self_test.check_settings,
        "roster": self_test.check_roster,
        "journal": self_test.check_journal,
        "clock": self_test.check_clock,
        "pins": self_test.check_pins,
        "microphone": self_test.check_microphone,
        "loudspeaker": self_test.check_loudspeaker,
        "keypad": self_test.check_keypad,
        "broker": self_test.check_broker,
    }
    for component, run_check in checks.items():
        try:
            findings = list(run_check())
        except (VoxlatchError, OSError) as error:
            findings = [("FAILED", str(error))]
        for severity, text in findings:
            print(f"{severity:8}{component:13}{text}", flush=True)
            passed &= severity != "FAILED"
    logging.disable(logging.NOTSET)
    return passed


class SelfTest:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._status = control.send_request(settings.state, "status")

    def check_settings(self) -> Iterator[Finding]:
        unlock_on = self._settings.policy.unlock_on
        yield (
            "ok",
            f"door {self._settings.name!r} " + (f"opens on {unlock_on}" if unlock_on else "has no lock"),
        )
        if unlock_on == "voice" and self._settings.policy.keypad != "claims":
            yield "warning", 'a recording of a member opens this door; unlock_on = "challenge" prevents that'

    def check_roster(self) -> Iterator[Finding]:
        loaded_roster = load_roster(self._settings.roster, self._settings)
        yield "ok", f"revision {loaded_roster.version[1]}, {len(loaded_roster.people)} people"
        if not loaded_roster.people:
            yield "warning", "nobody is enrolled; run `voxlatch push` on the workstation"
        for warning in loaded_roster.find_warnings(self._settings):
            yield "warning", warning
        if loaded_roster.rules.closed and self._settings.lock and self._settings.clock != "module":
            yield "warning", CLOSED_DAYS_WARNING
        for door in sorted(loaded_roster.rules.door_names):
            if is_near_miss(door, self._settings.name.lower()):
                yield "warning", f"the rules name a door {door!r}, and this one is {self._settings.name!r}"
        if loaded_roster.damage:
            yield "FAILED", f"{loaded_roster.damage}; `voxlatch push` repairs it"
        elif self._status and self._status["roster"] != "ok":
            yield (
                "FAILED",
                f"the daemon refused this roster and keeps revision {self._status['roster_revision']}",
            )
        yield from self._measure_latency(loaded_roster)

    def check_journal(self) -> Iterator[Finding]:
        state_directory = self._settings.state
        if self._status and self._status["journal"] != "ok":
            raise VoxlatchError(
                f"{state_directory} is {self._status['journal']}; events are kept in memory only"
            )
        existing_ancestor = next(
            path for path in (state_directory, *state_directory.parents) if path_exists(path)
        )
        if not (is_directory(existing_ancestor) and os.access(existing_ancestor, os.W_OK)):
            raise VoxlatchError(f"cannot write to {existing_ancestor}")
        yield from list(_find_state_damage(state_directory)) or [("ok", str(state_directory))]

    def check_clock(self) -> Iterator[Finding]:
        clock = WallClock(self._settings)
        time_text = f"{clock.get_local_time():%Y-%m-%d %H:%M %Z}"
        if clock.is_trusted():
            yield "ok", time_text
        else:
            yield "warning", f"{time_text}, but not set since the boot; people limited in time are refused"

    def check_pins(self) -> Iterator[Finding]:
        lock = self._settings.lock
        if self._status:
            yield "ok", "held by the running daemon"
        else:
            if lock:
                gpio.Relay(lock).close()
                yield "ok", f"the relay on GPIO {lock.pin} is off"
            with closing(gpio.GpioPanel(self._settings.pins, lambda *_: None)) as panel:
                for switch, closed in panel.initial_levels.items():
                    is_stuck = closed and switch != "contact"
                    yield "warning" if is_stuck else "ok", f"{switch} is {'closed' if closed else 'open'}"
        if gpio.uses_mock_pins():
            yield "warning", "the pins are mocks"
        if lock and lock.active_high == (lock.pin <= _LAST_PULLED_UP_PIN):
            safe_pin = "17" if lock.active_high else "5"
            yield "warning", f"GPIO {lock.pin} is pulled towards 'on' while the Pi boots; use GPIO {safe_pin}"

    def check_microphone(self) -> Iterator[Finding]:
        state, level_db = (
            (self._status["microphone"], self._status["level_db"])
            if self._status
            else self._measure_microphone()
        )
        if state != "ok":
            raise VoxlatchError(f"it is {state}")
        if level_db < _MIN_LEVEL_DB:
            raise VoxlatchError("it gives no signal at all; unmute it in `alsamixer`")
        advice = "; lower its gain in `alsamixer`" if level_db > _MAX_LEVEL_DB else ""
        yield "warning" if advice else "ok", f"level {level_db:.0f} dB of full scale{advice}"

    def check_loudspeaker(self) -> Iterator[Finding]:
        if (loudspeaker := self._settings.loudspeaker) is None:
            return
        prompt_audio = PromptAudio(loudspeaker.prompt_directory)
        if prompt_audio.missing_clips:
            yield (
                "warning",
                f"{loudspeaker.prompt_directory} has no clips for: {', '.join(prompt_audio.missing_clips)}",
            )
        if self._status and self._status["loudspeaker"] != "ok":
            raise VoxlatchError("the daemon could not play its last prompt")
        if self._status:
            yield "ok", "the daemon reports no fault"
            return
        with portaudio.open_portaudio() as audio:
            device = portaudio.find_device(audio, "loudspeaker", loudspeaker.device, loudspeaker.rate_hz)
            portaudio.play_audio(audio, device, prompt_audio.render_prompt("123"))
        yield "ok", f"played 1, 2, 3 on {device.name!r} at {device.rate_hz} Hz"

    def check_keypad(self) -> Iterator[Finding]:
        if (keypad := self._settings.keypad) is None:
            return
        if self._status and (state := self._status.get("keypad")):  # its devices cannot be grabbed from here
            if state != "ok":
                raise VoxlatchError(self._status.get("keypad_problem") or f"a device is {state}")
            yield "ok", "held by the running daemon"
            return
        with closing(open_keypad(keypad, tuple, lambda *_: None)) as reader:
            if reader.error_message:
                raise VoxlatchError(reader.error_message)
        yield "ok", f"found {' and '.join(map(repr, keypad.devices.values()))}"
        if self._status:
            yield "warning", "the daemon does not use it yet; run `sudo systemctl restart voxlatchd`"

    def check_broker(self) -> Iterator[Finding]:
        if (mqtt := self._settings.mqtt) is None:
            yield "warning", "there is no [mqtt], so events stay on the door"
            return
        if (result := self._status["broker"] if self._status else self._probe_broker()) != "ok":
            raise VoxlatchError(result)
        yield "ok", mqtt.url
        if mqtt.protocol != "5":
            yield "warning", "under protocol 3.1.1 a denied publish looks like a success"
        if (mqtt.remote_unlock or mqtt.remote_lockdown) and not (mqtt.username and mqtt.tls):
            yield (
                "warning",
                "remote commands are on without TLS and a login, so others may be able to send them",
            )

    def _measure_latency(self, loaded_roster: LoadedRoster) -> Iterator[Finding]:
        if not (loaded_roster.roster and loaded_roster.people):
            return
        recognizer = loaded_roster.roster.recognizer
        speech = PromptAudio().render_prompt("0123456789")[: _SPEECH_S * RATE_HZ]
        listener = Listener(recognizer)
        yield _time_operation("a decision", lambda: (listener.feed(speech), listener.finish()))
        if recognizer.embedder:  # timed separately, as the VAD may have rejected the prompt's audio
            frames = recognizer.analyzer.analyze_recording(speech)
            yield _time_operation("the speaker embedding", partial(recognizer.embedder.embed_frames, frames))

    def _measure_microphone(self) -> tuple[str, float]:
        """Capture for `_CAPTURE_S`, and return the microphone's state and its level in dBFS."""
        with closing(SoundCard(self._settings.microphone, None)) as card:
            if card.error_message:
                raise VoxlatchError(card.error_message)
            deadline_s, blocks = time.monotonic() + _CAPTURE_S, []
            while time.monotonic() < deadline_s:
                blocks.append(card.read())
            samples = np.concatenate(blocks)
            return card.microphone_state if len(samples) else "frozen", compute_level_db(samples)

    def _probe_broker(self) -> str:
        """Log in and publish an empty prompt to test the ACL. Return "ok" or an error message."""
        assert self._settings.mqtt
        name = self._settings.name
        results: queue.SimpleQueue[str] = queue.SimpleQueue()
        # paho would send an earlier publish ahead of its CONNECT packet, at which the broker disconnects.
        connection: Connection = Connection(
            self._settings.mqtt,
            f"voxlatch-{name}-check",
            lambda: connection.client.publish(build_topic(name, "prompt"), b"", 1),
        )
        connection.client.on_publish = lambda _client, _data, _mid, reason, _: results.put(
            f"the broker denied a publish ({reason}); check its ACL" if reason.is_failure else "ok"
        )
        connection.start()
        deadline_s = time.monotonic() + _BROKER_TIMEOUT_S
        while results.empty() and not connection.error_message and time.monotonic() < deadline_s:
            time.sleep(0.05)
        connection.stop()
        return connection.error_message or (
            "the broker does not answer" if results.empty() else results.get()
        )


def _find_state_damage(state_directory: Path) -> Iterator[Finding]:
    """Yield a finding for each damaged file. Each is only a warning, because the door repairs it."""
    journal_path = state_directory / JOURNAL_FILE
    try:
        if path_exists(journal_path):
            verify_journal(journal_path)
    except JOURNAL_ERRORS as error:
        if is_corruption_error(error):
            yield "warning", f"{journal_path} is damaged ({error}); the door rebuilds it at its next start"
        else:
            yield "warning", f"cannot read {journal_path}: {error}"
    for path in load_door_state(state_directory).damaged_paths:
        yield "warning", f"{path} is damaged; the door rewrites it at its next start"
    for path in find_damaged_models(state_directory):
        yield "warning", f"the adapted model {path} is damaged; the door will use the enrolled model"
    if path_exists(path := state_directory / (DAMAGED_PREFIX + JOURNAL_FILE)):
        yield "warning", f"the card has corrupted a journal before; replace the card, or delete {path}"


def _time_operation(description: str, operation: Callable[[], object]) -> Finding:
    started_s = time.perf_counter()
    operation()
    elapsed_s = time.perf_counter() - started_s
    is_slow = elapsed_s > _SPEECH_S / 2
    return (
        "warning" if is_slow else "ok",
        f"{description} on {_SPEECH_S} s of speech takes {elapsed_s * 1000:.0f} ms",
    )
