"""`voxlatchd run`: opens the components, runs the loop, and leaves the door locked on any exit."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from voxlatch.audio import portaudio
from voxlatch.audio.file_input import FileInput
from voxlatch.audio.prompts import PromptAudio
from voxlatch.audio.sound_card import SoundCard
from voxlatch.daemon import control, control_handlers, systemd
from voxlatch.daemon.allocator import limit_malloc_arenas
from voxlatch.daemon.keypad import open_keypad
from voxlatch.daemon.loop import AudioDevice, Daemon
from voxlatch.daemon.roster_watcher import RosterWatcher
from voxlatch.errors import VoxlatchError
from voxlatch.hardware import gpio
from voxlatch.settings import Settings

log = logging.getLogger(__name__)

_FLUSH_AFTER_INPUT_S, _FLUSH_AFTER_STOP_S = 5, 1


def run_daemon(settings: Settings, input_path: Path | None) -> None:
    """Run until a signal, or the end of `input_path`, which replaces the microphone unless it is None."""
    if input_path and settings.used_pins and not gpio.uses_mock_pins():
        raise VoxlatchError("--input would let a recording drive real pins; set GPIOZERO_PIN_FACTORY=mock")
    limit_malloc_arenas()
    with ExitStack() as stack:
        stop_signals = _catch_signals(stack)
        failed_threads = _catch_thread_failures(stack)
        server = (
            stack.enter_context(control.open_control_socket(settings.state))
            if sys.platform == "linux"
            else None
        )
        relay = stack.enter_context(closing(gpio.Relay(settings.lock))) if settings.lock else None
        watcher = stack.enter_context(closing(RosterWatcher(settings)))
        prompt_audio = (
            PromptAudio(settings.loudspeaker.prompt_directory)
            if settings.loudspeaker and not input_path
            else None
        )
        audio_device = FileInput(input_path) if input_path else _open_sound_card(settings, stack)
        daemon = Daemon(
            settings, watcher, audio_device, relay, prompt_audio, is_offline=input_path is not None
        )
        stack.callback(daemon.outbox.close, _FLUSH_AFTER_INPUT_S if input_path else _FLUSH_AFTER_STOP_S)
        stack.callback(daemon.close)
        if server:
            stack.enter_context(
                control.serve_requests(server, partial(control_handlers.handle_request, daemon))
            )
        threads = [daemon.outbox.thread, watcher.thread]
        if settings.keypad:
            keypad = open_keypad(
                settings.keypad, lambda: watcher.loaded_roster.people, daemon.submit_credential
            )
            daemon.keypad = stack.enter_context(closing(keypad))
            threads.append(keypad.thread)
        _run_loop(daemon, threads, stop_signals, failed_threads)


def _run_loop(
    daemon: Daemon, threads: list[threading.Thread], stop_signals: list[int], failed_threads: list[str]
) -> None:
    for thread in threads:
        thread.start()
    systemd.notify_systemd("READY=1")
    log.info("%s is ready", daemon.settings.name)
    notified_s = time.monotonic()
    while not stop_signals and daemon.run_iteration():
        if failed_threads:
            raise VoxlatchError(f"the {failed_threads[0]} thread has failed; exiting to be restarted")
        # Only this thread notifies the watchdog, so systemd kills a daemon whose scoring hangs.
        if time.monotonic() > notified_s + 1:
            notified_s = time.monotonic()
            systemd.notify_systemd("WATCHDOG=1")
            if daemon.audio_device.is_hung:
                raise VoxlatchError("the sound system hangs; exiting to be restarted")
    systemd.notify_systemd("STOPPING=1")


def _open_sound_card(settings: Settings, stack: ExitStack) -> AudioDevice:
    if settings.loudspeaker and settings.policy.unlock_on == "challenge":
        with portaudio.open_portaudio() as audio:
            portaudio.find_device(audio, "loudspeaker", settings.loudspeaker.device)
    card = SoundCard(settings.microphone, settings.loudspeaker)

    @stack.callback
    def close_card() -> None:
        if not card.close():  # a normal exit could block on PortAudio too; the door is already locked
            log.error("the sound system hangs; exiting without it")
            os._exit(1)

    return card


def _catch_thread_failures(stack: ExitStack) -> list[str]:
    """Return a list that collects the name of every thread that ends with an exception, a library's too."""
    thread_names: list[str] = []
    previous_hook = threading.excepthook

    def record_failure(failure: threading.ExceptHookArgs) -> None:
        previous_hook(failure)
        thread_names.append(failure.thread.name if failure.thread else "unknown")

    threading.excepthook = record_failure
    stack.callback(setattr, threading, "excepthook", previous_hook)
    return thread_names


def _catch_signals(stack: ExitStack) -> list[int]:
    """Return a list that collects stop signals. Unhandled, SIGTERM could leave the relay switched on."""
    signal_numbers: list[int] = []
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if number := getattr(signal, name, None):
            previous_handler = signal.signal(number, lambda number, _: signal_numbers.append(number))
            stack.callback(signal.signal, number, previous_handler)
    return signal_numbers
