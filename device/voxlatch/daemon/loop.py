"""The daemon's main loop, which consumes audio and pending inputs, drives the pins and emits events."""

import contextlib
import gc
import logging
import queue
from collections import deque
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Protocol

import numpy as np

from voxlatch.audio.pcm import EMPTY_SAMPLES
from voxlatch.audio.prompts import PromptAudio
from voxlatch.audio.samples import Samples
from voxlatch.daemon.adaptation_scheduler import AdaptationScheduler
from voxlatch.daemon.allocator import trim_heap
from voxlatch.daemon.audio_router import AudioRouter
from voxlatch.daemon.erasure import JournalEraser
from voxlatch.daemon.outbox import Outbox
from voxlatch.daemon.roster_watcher import LoadedRoster, RosterWatcher
from voxlatch.daemon.state import load_door_state
from voxlatch.door.credential_input import Credential
from voxlatch.door.events import Event, Prompt, SpeechRequest, Timestamp
from voxlatch.door.feedback import IndicatorFeedback
from voxlatch.door.inputs import Debouncer, Edge, Switch
from voxlatch.door.spoken_feedback import SpokenFeedback
from voxlatch.door.state_machine import Door
from voxlatch.hardware.clock import WallClock
from voxlatch.hardware.gpio import GpioPanel, Relay
from voxlatch.recognition.challenge import generate_prompt
from voxlatch.settings import Settings

if TYPE_CHECKING:
    from voxlatch.hardware.keypad import KeypadReader

log = logging.getLogger(__name__)

type DoorCall = Callable[[Timestamp], None]


class AudioDevice(Protocol):
    """A sound card or an input file. It also provides the monotonic time for all durations."""

    @property
    def microphone_state(self) -> str: ...
    @property
    def loudspeaker_state(self) -> str: ...
    @property
    def is_playing(self) -> bool: ...
    @property
    def is_hung(self) -> bool: ...
    def get_time_s(self) -> float: ...
    def read(self) -> Samples | None: ...
    def play_audio(self, samples: Samples) -> None: ...


class Daemon:
    """One thread calls `run_iteration`. Others change the door only through `submit_call`."""

    def __init__(
        self,
        settings: Settings,
        watcher: RosterWatcher,
        audio_device: AudioDevice,
        relay: Relay | None,
        prompt_audio: PromptAudio | None,
        *,
        is_offline: bool,
    ) -> None:
        self.settings, self.audio_device, self.prompt_audio = settings, audio_device, prompt_audio
        self._pending_calls: deque[tuple[float, DoorCall]] = deque()  # each with its time of submission
        self.recording_queue: queue.Queue[Samples] | None = None  # receives the audio during a recording
        self.keypad: KeypadReader | None = None
        self.last_block = EMPTY_SAMPLES
        self.loaded_roster = LoadedRoster()
        self.watcher, self._relay = watcher, relay
        self._wall_clock = WallClock(settings, trusted=is_offline)
        self._edges: deque[Edge] = deque(maxlen=1000)
        stored_state, damaged_paths = load_door_state(settings.state)
        self.outbox = Outbox(settings, self.get_timestamp, stored_state, block_when_full=is_offline)
        self.panel = GpioPanel(settings.pins, self._queue_edge)
        self._debouncer = Debouncer(self.panel.initial_levels)
        is_door_open = not self.panel.initial_levels.get("contact", True)
        self.door = Door(
            settings.policy,
            generate_prompt,
            self.get_timestamp(),
            stored_state,
            is_door_open=is_door_open,
        )
        if damaged_paths:
            details = {"state": "damaged", "lockdown": self.door.lockdown}
            self.door.output.append(Event("fault", "memory", details=details))
        self._indicators, self._spoken_feedback = IndicatorFeedback(), SpokenFeedback()
        self._is_playing = False
        self._router: AudioRouter | None = None
        self._adaptation = AdaptationScheduler(
            lambda: watcher.loaded_roster.roster if settings.learn else None, is_offline=is_offline
        )
        self._pulse_until_s: float | None = None
        self._component_states = {"microphone": "ok", "loudspeaker": "ok", "keypad": "ok", "roster": "ok"}
        self._lockdown_revision = 0
        self._apply_roster(watcher.loaded_roster)
        self._apply_lockdown()
        self._dispatch_outputs()

    def get_timestamp(self) -> Timestamp:
        return Timestamp(
            self.audio_device.get_time_s(), self._wall_clock.get_local_time(), self._wall_clock.is_trusted()
        )

    def run_iteration(self) -> bool:
        """Process one audio block and the pending inputs. Return False at the end of the input."""
        door = self.door
        block = self.audio_device.read()
        if self.watcher.loaded_roster is not self.loaded_roster:
            self._apply_roster(self.watcher.loaded_roster)
        self._apply_lockdown()
        if not self.audio_device.is_playing:
            door.handle_prompt_finished(self.get_timestamp())
        if block is not None:
            self._process_block(block)
        elif self._router:
            self._router.finish()
        self._process_inputs(self.get_timestamp())  # after the block, whose audio predates these inputs
        door.tick(self.get_timestamp(), is_speech_active=bool(self._router and self._router.is_speech_active))
        self._dispatch_outputs()
        self._adaptation.tick(self.audio_device.get_time_s())
        return block is not None

    def submit_call(self, call: DoorCall) -> None:
        """Queue `call` for the loop's thread. It is thread-safe."""
        self._pending_calls.append((self.audio_device.get_time_s(), call))

    def submit_credential(self, credential: Credential, name: str | None) -> None:
        """Queue a PIN or card whose holder is `name`, or None if it is wrong. It is thread-safe."""
        self.submit_call(lambda now: self.door.handle_credential(now, credential, name))

    def relock(self) -> None:
        """Switch the relay off. It is thread-safe, and works even if the loop hangs."""
        if self._relay:
            self._relay.switch_off()
        self.submit_call(lambda now: self.door.lock_state.lock(now.monotonic_s))

    def close(self) -> None:
        self.relock()
        self.door.lock_state.lock(self.get_timestamp().monotonic_s)
        self.door.stop_recording()
        self._dispatch_outputs()
        self.panel.close()
        self._adaptation.close()

    def _process_inputs(self, now: Timestamp) -> None:
        for command in _drain_deque(self.outbox.commands):
            if rejection := self.door.handle_command(now, command):
                log.warning("ignored the command %s: %s", command.command, rejection)
        edge_calls: list[tuple[float, DoorCall]] = [
            (edge.time_s, partial(self.door.handle_edge, edge=edge))
            for edge in self._debouncer.feed(_drain_deque(self._edges), now.monotonic_s)
        ]
        # In order of time, so that after a slow iteration a relock does not cancel a later exit button press.
        for _, call in sorted(edge_calls + _drain_deque(self._pending_calls), key=itemgetter(0)):
            call(now)

    def _process_block(self, block: Samples) -> None:
        if self._router:
            self._router.process_audio(block)
        if len(block):
            self.last_block = block
            if self.door.phase == "recording" and self.recording_queue:
                with contextlib.suppress(queue.Full):
                    self.recording_queue.put_nowait(block)

    def _dispatch_outputs(self) -> None:
        """Drive the relay first, then dispatch the door's output without blocking."""
        door, now = self.door, self.get_timestamp()
        until_s = door.lock_state.unlocked_until_s if door.lock_state.is_unlocked(now.monotonic_s) else None
        if self._relay and until_s != self._pulse_until_s:
            self._pulse_until_s = until_s
            if until_s is None:
                self._relay.switch_off()
            else:
                self._relay.start_pulse(until_s - now.monotonic_s)
        output, door.output = door.output + self._collect_component_events() + self._pop_model_faults(), []
        self.outbox.update_state(self._build_health_state(now), door.persistent_state)
        for item in output:
            if not isinstance(item, SpeechRequest):
                self.outbox.submit_item(item)
            self._play_messages(now, item)
            if isinstance(item, Event):
                self._indicators.handle_event(now.monotonic_s, item)
                self._adaptation.handle_event(now, item)
        self.panel.set_outputs(
            led=self._indicators.is_led_on(now.monotonic_s, door),
            buzzer=self._indicators.is_buzzer_on(now.monotonic_s),
        )
        was_playing, self._is_playing = self._is_playing, self.audio_device.is_playing
        if output or (was_playing and not self._is_playing):
            trim_heap()

    def _play_messages(self, now: Timestamp, item: Event | Prompt | SpeechRequest) -> None:
        if self.prompt_audio is None:
            return
        messages = self._spoken_feedback.select_messages(now.monotonic_s, item, self.door)
        samples = self.prompt_audio.render_messages(messages)
        if isinstance(item, Prompt):
            self.audio_device.play_audio(
                np.concatenate([samples, self.prompt_audio.render_prompt(item.digits)])
            )
        # Queued messages would mute capture long after their events, so they are dropped.
        elif messages == ["recording"] or (len(samples) and not self.audio_device.is_playing):
            self.audio_device.play_audio(samples)

    def _collect_component_events(self) -> list[Event]:
        """Return an event for each component whose state has changed since the last call."""
        audio_device = self.audio_device
        states = {
            "microphone": audio_device.microphone_state,
            "loudspeaker": audio_device.loudspeaker_state,
            "keypad": self.keypad.state if self.keypad else "ok",
            "roster": self.watcher.state,
        }
        changed_states = {
            component: state
            for component, state in states.items()
            if state != self._component_states[component]
        }
        self._component_states = states
        for component, state in changed_states.items():
            log.log(logging.INFO if state == "ok" else logging.ERROR, "the %s is %s", component, state)
        return [
            Event("recovered", component)
            if state == "ok"
            else Event("fault", component, details={"state": state})
            for component, state in changed_states.items()
        ]

    def _pop_model_faults(self) -> list[Event]:
        roster = self.loaded_roster.roster
        paths = (
            _drain_deque(roster.adaptation_store.damaged_paths) if roster and roster.adaptation_store else []
        )
        details = {"state": "damaged", "lost": len(paths)}
        return [Event("fault", "adapted_models", details=details)] if paths else []

    def _build_health_state(self, now: Timestamp) -> dict[str, object]:
        door, settings = self.door, self.settings
        return {
            **self._component_states,
            "loudspeaker": self._component_states["loudspeaker"] if settings.loudspeaker else None,
            "keypad": self._component_states["keypad"] if settings.keypad else None,
            "clock_trusted": now.clock_trusted,
            "roster_id": self.loaded_roster.version[0],
            "roster_revision": self.loaded_roster.version[1],
            "lockdown_revision": self._lockdown_revision,
            "people": len(self.loaded_roster.people),
            "lock": ("locked" if self._pulse_until_s is None else "unlocked") if settings.lock else None,
            "contact": ("open" if door.lock_state.is_door_open else "closed")
            if settings.pins.contact
            else None,
            "lockdown": door.lockdown,
            "throttled": door.throttle.get_remaining_s(now.monotonic_s) > 0,
        }

    def _apply_roster(self, loaded_roster: LoadedRoster) -> None:
        self.loaded_roster, self.door.rules = loaded_roster, loaded_roster.rules
        self._router = (
            AudioRouter(self.door, self.get_timestamp, loaded_roster.roster.recognizer, self._adaptation)
            if loaded_roster.roster
            else None
        )
        self.outbox.set_eraser(
            JournalEraser(loaded_roster.roster.manifest, self.settings) if loaded_roster.roster else None
        )
        gc.collect()
        trim_heap()
        log.info("roster revision %d, %d people", loaded_roster.version[1], len(loaded_roster.people))
        # Only the count is logged: warnings name people, and the system log cannot be erased.
        if warnings := loaded_roster.find_warnings(self.settings):
            log.warning("the roster has %d warning(s); `voxlatchd check` shows them", len(warnings))

    def _apply_lockdown(self) -> None:
        self._lockdown_revision, is_active = self.watcher.lockdown
        self.door.set_lockdown(self.get_timestamp(), roster=is_active and self.settings.lock is not None)

    def _queue_edge(self, switch: Switch, closed: bool) -> None:
        self._edges.append(Edge(switch, closed, self.audio_device.get_time_s()))


def _drain_deque[T](items: deque[T]) -> list[T]:
    return [items.popleft() for _ in range(len(items))]
