"""Handlers for `voxlatchd status`, `relock`, `lockdown` and `record`. Each request has its own thread."""

import contextlib
import logging
import queue
from collections.abc import Generator, Iterator

from voxlatch.audio.pcm import BLOCK_S, compute_level_db, encode_pcm
from voxlatch.audio.samples import Samples
from voxlatch.daemon.control import ControlRequest, encode_reply
from voxlatch.daemon.loop import Daemon
from voxlatch.door.events import Timestamp

log = logging.getLogger(__name__)

_RECORDING_BUFFER_S = 10
_NO_ANNOUNCEMENT_ERROR = (
    "the door cannot announce a recording; give it a working loudspeaker, an LED or a buzzer"
)


def handle_request(daemon: Daemon, request: ControlRequest) -> Generator[bytes]:
    if request.action == "record":
        yield from _stream_recording(daemon, request)
        return
    if request.reload:
        daemon.watcher.request_reload()
    if request.action == "relock":
        daemon.relock()
    if request.action in ("lockdown", "release"):
        daemon.submit_call(lambda now: daemon.door.set_lockdown(now, remote=request.action == "lockdown"))
    extra_fields = {
        "roster_head": daemon.loaded_roster.head,
        "keypad_problem": daemon.keypad and daemon.keypad.error_message,
        "level_db": compute_level_db(daemon.last_block),
    }
    status = daemon.outbox.get_health() | daemon.outbox.get_delivery_status() | extra_fields
    # `is_erasing` is read last, so that it refers to the roster revision in `status`.
    yield encode_reply(status | {"erasing": daemon.outbox.is_erasing})


def _stream_recording(daemon: Daemon, request: ControlRequest) -> Generator[bytes]:
    """Yield the reply and then the microphone's PCM, which goes from memory to the socket unstored."""
    door, audio_device = daemon.door, daemon.audio_device
    has_indicator = daemon.settings.pins.led or daemon.settings.pins.buzzer
    block_queue: queue.Queue[Samples] = queue.Queue(round(_RECORDING_BUFFER_S / BLOCK_S))

    def start_recording(now: Timestamp) -> str | None:
        if not (has_indicator or daemon.prompt_audio):
            return _NO_ANNOUNCEMENT_ERROR
        if audio_device.microphone_state in ("missing", "frozen"):
            return f"the door's microphone is {audio_device.microphone_state}; see `voxlatchd check`"
        if not door.start_recording(now, request.seconds, request.by):
            return "the door is busy with a challenge or another recording; try again in a moment"
        daemon.recording_queue = block_queue
        return None

    def stop_recording(_: Timestamp) -> None:
        if daemon.recording_queue is block_queue:
            daemon.recording_queue = None
            door.stop_recording()

    def iterate_blocks() -> Iterator[bytes]:
        while (
            daemon.recording_queue is block_queue and door.phase == "recording"
        ) or not block_queue.empty():
            with contextlib.suppress(queue.Empty):
                yield encode_pcm(block_queue.get(timeout=BLOCK_S))

    start_result: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    daemon.submit_call(lambda now: start_result.put(start_recording(now)))
    try:
        if (error := start_result.get()) is None:
            first_block = next(iterate_blocks(), b"")  # capture is muted until the announcement ends
            error = (
                None if has_indicator or audio_device.loudspeaker_state == "ok" else _NO_ANNOUNCEMENT_ERROR
            )
        if error:
            yield encode_reply({"error": error})
        else:
            log.warning("recording for %r, for up to %.0f s", request.by, request.seconds)
            yield encode_reply({}) + first_block
            yield from iterate_blocks()
    finally:
        daemon.submit_call(stop_recording)
