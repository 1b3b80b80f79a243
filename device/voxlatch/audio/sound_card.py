"""The door's microphone and loudspeaker, monitored and reopened by a dedicated thread.

A frozen device blocks PortAudio's calls while it still reports itself active. So only that thread calls
PortAudio, and the microphone's state is derived from the blocks that arrive.
"""

import contextlib
import logging
import math
import queue
import threading
import time
from collections import deque
from typing import TYPE_CHECKING

from voxlatch.audio import portaudio
from voxlatch.audio.pcm import BLOCK_S, EMPTY_SAMPLES
from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch.settings import Loudspeaker, Microphone

if TYPE_CHECKING:
    from pyaudio import PyAudio

log = logging.getLogger(__name__)

QUEUE_S = 5
STALL_TIMEOUT_S = 3
HANG_TIMEOUT_S = 15
RETRY_INTERVAL_S = 2
_REOPEN_MUTED_S = 300
MAX_LOSS_COUNT, LOSS_WINDOW_S = 3, 10  # this many overflows within this window are a fault


class SoundCard:
    def __init__(self, microphone: Microphone, loudspeaker: Loudspeaker | None) -> None:
        portaudio.require_pyaudio()
        self.loudspeaker_state = "ok"
        self.error_message: str | None = None  # why the microphone would not open
        self._microphone, self._loudspeaker = microphone, loudspeaker
        self._blocks: queue.SimpleQueue[portaudio.CaptureBlock] = queue.SimpleQueue()
        self._clips: queue.Queue[Samples] = queue.Queue()
        self._loss_times_s = deque([-math.inf] * MAX_LOSS_COUNT, MAX_LOSS_COUNT)
        self._last_block_s = self._last_signal_s = self._heartbeat_s = time.monotonic()
        self._open_attempted, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_device_loop, name="sound", daemon=True)
        self._thread.start()
        self._open_attempted.wait(HANG_TIMEOUT_S / 2)

    @property
    def microphone_state(self) -> str:
        now_s = time.monotonic()
        if self.error_message:
            return "missing"
        if now_s > self._last_block_s + STALL_TIMEOUT_S:
            return "frozen"
        if self._last_block_s > self._last_signal_s + self._microphone.muted_after_s:
            return "muted"
        return "overflowing" if now_s < self._loss_times_s[0] + LOSS_WINDOW_S else "ok"

    @property
    def is_hung(self) -> bool:
        """Whether a PortAudio call is blocked, from which only a new process recovers."""
        return time.monotonic() > self._heartbeat_s + HANG_TIMEOUT_S

    @property
    def is_playing(self) -> bool:
        return self._clips.unfinished_tasks > 0

    def get_time_s(self) -> float:
        return time.monotonic()

    def read(self) -> Samples:
        """Return the next block, or an empty one after a timeout. Capture is discarded during playback."""
        try:
            return self._blocks.get(timeout=1.5 * BLOCK_S).decode_samples()
        except queue.Empty:
            return EMPTY_SAMPLES

    def play_audio(self, samples: Samples) -> None:
        self._clips.put(samples)
        for _ in range(self._blocks.qsize()):  # audio captured before a prompt is not its answer
            self._blocks.get()

    def close(self) -> bool:
        """Stop the thread, and return False if PortAudio keeps it blocked."""
        self._closing.set()
        self._thread.join(2)
        return not self._thread.is_alive()

    def _run_device_loop(self) -> None:
        while not self._closing.is_set():
            self._heartbeat_s = time.monotonic()
            try:
                with portaudio.open_portaudio() as audio:
                    self._serve_devices(audio)
            except (VoxlatchError, OSError) as error:
                if str(error) != self.error_message:
                    log.error("%s", error)
                self.error_message = str(error)
                self._open_attempted.set()
                self._closing.wait(RETRY_INTERVAL_S)
                for _ in range(self._clips.qsize()):  # these clips will be stale when the device returns
                    self._clips.get()
                    self.loudspeaker_state = "missing"
                    self._clips.task_done()

    def _serve_devices(self, audio: "PyAudio") -> None:
        """Capture and play until the devices need to be reopened."""
        device = portaudio.find_device(audio, "microphone", self._microphone.device, self._microphone.rate_hz)
        portaudio.start_capture(audio, device, self._handle_block)
        opened_s = time.monotonic()
        if self.error_message or not self._open_attempted.is_set():
            log.info("listening to %r at %d Hz", device.name, device.rate_hz)
            self._last_block_s = self._last_signal_s = opened_s
        self.error_message = None
        self._open_attempted.set()
        while not self._closing.is_set():
            self._heartbeat_s = now_s = time.monotonic()
            is_stalled = now_s > max(opened_s, self._last_block_s) + STALL_TIMEOUT_S
            if is_stalled or now_s > max(opened_s, self._last_signal_s) + _REOPEN_MUTED_S:
                return
            with contextlib.suppress(queue.Empty):
                if not self._play_clip(audio, self._clips.get(timeout=1)):
                    return

    def _play_clip(self, audio: "PyAudio", clip: Samples) -> bool:
        """Play `clip`, and return whether that succeeded."""
        try:
            if loudspeaker := self._loudspeaker:
                device = portaudio.find_device(audio, "loudspeaker", loudspeaker.device, loudspeaker.rate_hz)
                portaudio.play_audio(audio, device, clip)
            self.loudspeaker_state = "ok"
        except VoxlatchError as error:
            log.error("%s", error)
            self.loudspeaker_state = "missing"
        finally:
            self._clips.task_done()
        return self.loudspeaker_state == "ok"

    def _handle_block(self, block: portaudio.CaptureBlock) -> None:
        self._last_block_s = now_s = time.monotonic()
        if not block.is_constant():
            self._last_signal_s = now_s
        if self.is_playing:
            return
        is_full = self._blocks.qsize() * BLOCK_S >= QUEUE_S
        if is_full or block.overflowed:
            self._loss_times_s.append(now_s)
        if not is_full:
            self._blocks.put(block)
