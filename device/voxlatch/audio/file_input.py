"""`--input`: a file or a pipe that replaces the sound card. Its clock is the count of samples read."""

import os
import queue
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from voxlatch.audio.decoder import decode_files
from voxlatch.audio.pcm import BLOCK_S, BLOCK_SAMPLES, EMPTY_SAMPLES, decode_pcm
from voxlatch.audio.preprocess import Preprocessor
from voxlatch.audio.samples import RATE_HZ, Samples
from voxlatch.errors import VoxlatchError

STDIN_PATH = Path("-")


class FileInput:
    """An audio device without a loudspeaker. The pipe's writer reads each prompt from standard output."""

    microphone_state = loudspeaker_state = "ok"
    is_playing = is_hung = False

    def __init__(self, path: Path) -> None:
        self._sample_count = 0
        self._queue: queue.Queue[Samples | VoxlatchError | None] = queue.Queue(8)
        self._blocks: list[Samples] = []
        source = _read_stdin_chunks() if path == STDIN_PATH else _read_file_chunks(path)
        threading.Thread(target=self._fill_queue, args=[source], name="input", daemon=True).start()

    def get_time_s(self) -> float:
        return self._sample_count / RATE_HZ

    def read(self) -> Samples | None:
        """Return the next block, an empty one after a timeout, or None at the end of the input."""
        if not self._blocks:
            try:
                chunk = self._queue.get(timeout=BLOCK_S)
            except queue.Empty:
                return EMPTY_SAMPLES
            if isinstance(chunk, VoxlatchError):
                raise chunk
            if chunk is None:
                return None
            starts = reversed(range(0, len(chunk), BLOCK_SAMPLES))
            self._blocks = [chunk[start : start + BLOCK_SAMPLES] for start in starts]
        block = self._blocks.pop() if self._blocks else EMPTY_SAMPLES
        self._sample_count += len(block)
        return block

    def play_audio(self, samples: Samples) -> None:
        pass

    def _fill_queue(self, source: Iterator[Samples]) -> None:
        try:
            for chunk in source:
                self._queue.put(chunk)
        except VoxlatchError as error:
            self._queue.put(error)
        else:
            self._queue.put(None)


def _read_file_chunks(path: Path) -> Iterator[Samples]:
    return (block for _, block in decode_files([path]))


def _read_stdin_chunks() -> Iterator[Samples]:
    data, preprocessor = b"", Preprocessor(RATE_HZ, 1)
    # Not sys.stdin.buffer: Python aborts at exit if a thread is still waiting inside it.
    while received := os.read(sys.stdin.fileno(), 65_536):
        data += received
        yield preprocessor.feed(decode_pcm(data)[None])
        data = data[len(data) // 2 * 2 :]
    yield preprocessor.feed(EMPTY_SAMPLES[None], last=True)
