"""Guides a person through free speech, their phrase, the digits and a test at a live microphone."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from voxlatch.audio import portaudio
from voxlatch.audio.pcm import compute_level_db
from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import BLOCK_S, FrameAnalyzer
from voxlatch.features.vad import Block, Vad
from voxlatch.recognition.endpointing import END_PAUSE_BLOCKS
from voxlatch.recognition.recognizer import Recognizer
from voxlatch.recognition.streaming import Listener
from voxlatch.recognition.verdict import Verdict
from voxlatch_trainer.enrollment.digit_sequence import split_digit_sequence
from voxlatch_trainer.enrollment.phrase import validate_phrase_utterances
from voxlatch_trainer.enrollment.quality import Clip

_SPEECH_TIMEOUT_S = 20  # without speech
_AUDIO_TIMEOUT_S = 15  # without any samples
_STEP_TIMEOUT_S = 180
PHRASE_GAP_BLOCKS, COUNT_GAP_BLOCKS = 6, 16
_MAX_PAUSE_WAIT_BLOCKS = 80  # about 10 s; in a loud room a pause may never come
PHRASE_UTTERANCE_COUNT, _MAX_ATTEMPTS = 4, 3
_PHRASE_INSTRUCTIONS = """\
Choose two to four words of your own, in any language, to say at the door.
They are no secret, but should be unlike anyone else's, and nothing that you say in passing."""
_DIGIT_INSTRUCTIONS = """Now count from 0 to 9 three times, in the language that the door speaks.
Leave a short pause after each digit, and say nothing else."""
_FREE_SPEECH_INSTRUCTIONS = """\
Talk as you will at the door, from where you will stand. Say anything, in any language:

  Describe the way from your home to here. What did you have for breakfast? What is the weather like today?
  Name some things that you can see, and their colors. What will you do next weekend?
"""


class _NoInputError(VoxlatchError):
    """The microphone delivers no audio or no speech, so a retry would not help."""


@contextmanager
def open_local_microphone(name: str | None) -> Iterator[Iterator[Samples]]:
    """Yield the 16 kHz audio of the microphone whose name contains `name`, or else of the default one."""
    blocks: queue.SimpleQueue[portaudio.CaptureBlock | None] = queue.SimpleQueue()
    with portaudio.open_portaudio() as audio:
        try:
            device = portaudio.find_device(audio, "microphone", name)
        except VoxlatchError as error:
            raise VoxlatchError(str(error).replace("[microphone] device", "--microphone")) from None
        portaudio.start_capture(audio, device, blocks.put)
        try:
            yield (block.decode_samples() for block in iter(blocks.get, None))
        finally:
            blocks.put(None)  # otherwise the reader would block forever, holding the resampler


class InteractiveRecorder:
    """Reads 16 kHz audio from `source` on a thread of its own, and prints instructions to `console`."""

    def __init__(self, source: Iterator[Samples], console: Console) -> None:
        self._console, self._vad = console, Vad(FrameAnalyzer())
        self._input_queue: queue.SimpleQueue[Samples | VoxlatchError] = queue.SimpleQueue()
        self._pending_blocks: deque[Block] = deque()
        threading.Thread(target=self._receive_audio, args=(source,), daemon=True).start()

    def record_free_speech(self, target_s: float) -> Samples:
        """Return the audio up to the first pause after `target_s` of speech."""
        self._console.print(_FREE_SPEECH_INSTRUCTIONS)
        parts, speech_s = [], 0.0
        with self._open_level_meter("Speech", target_s) as update_meter:
            for samples, pause_blocks in self._iterate_blocks():
                parts.append(samples)
                speech_s += 0 if pause_blocks else BLOCK_S
                update_meter(speech_s, samples)
                if (speech_s >= target_s and pause_blocks) or speech_s >= target_s + 5:
                    break
        return np.concatenate(parts)

    def record_phrase(self, recognizer: Recognizer) -> list[Samples]:
        def record_once() -> list[Samples]:
            utterances = []
            for number in range(1, PHRASE_UTTERANCE_COUNT + 1):
                self._console.print(f"Say your phrase ({number} of {PHRASE_UTTERANCE_COUNT})")
                utterances.append((f"utterance {number}", self.record_utterance(PHRASE_GAP_BLOCKS)))
            return [clip.samples for clip in validate_phrase_utterances(utterances, recognizer)]

        return self._record_with_retries(_PHRASE_INSTRUCTIONS, record_once)

    def record_digits(self, recognizer: Recognizer) -> list[Clip]:
        def record_once() -> list[Clip]:
            self._console.print("Count now")
            return split_digit_sequence("your count", self.record_utterance(COUNT_GAP_BLOCKS), recognizer)

        return self._record_with_retries(_DIGIT_INSTRUCTIONS, record_once)

    def run_recognition_test(self, recognizer: Recognizer, *, by_phrase: bool) -> Verdict:
        """Prompt for one more utterance, and return the verdict of `recognizer` on it."""
        for _ in range(self._input_queue.qsize()):  # audio from during the enrollment is not the test
            self._read_samples()
        self._pending_blocks.clear()
        # The person may still be talking, and the end of that sentence would be scored as the test.
        self._vad.pause_blocks = 0
        self._wait_for_pause(END_PAUSE_BLOCKS)
        words = "your phrase" if by_phrase else "a sentence or two"
        self._console.print(f"Last, a test: say {words}, as you would at the door.")
        listener = Listener(recognizer)
        for samples, _ in self._iterate_blocks():
            if verdicts := [verdict for verdict in listener.feed(samples) if verdict.reason != "too_short"]:
                return verdicts[0]
        raise AssertionError("_iterate_blocks ends only by raising")

    def _record_with_retries[T](self, instructions: str, record_once: Callable[[], T]) -> T:
        self._console.print(instructions)
        self._wait_for_pause(PHRASE_GAP_BLOCKS)
        for _ in range(_MAX_ATTEMPTS - 1):
            try:
                return record_once()
            except _NoInputError:
                raise
            except VoxlatchError as error:
                self._console.print(f"Once more: {error}", markup=False)
            self._wait_for_pause(PHRASE_GAP_BLOCKS)
        return record_once()

    def _wait_for_pause(self, gap_blocks: int) -> None:
        for _, pause_blocks in islice(self._iterate_blocks(), _MAX_PAUSE_WAIT_BLOCKS):
            if pause_blocks >= gap_blocks:
                return

    def record_utterance(self, gap_blocks: int) -> Samples:
        """Return the next utterance, which ends at a pause of `gap_blocks`."""
        parts: list[Samples] = []
        has_started = False
        with self._open_level_meter("Listening", None) as update_meter:
            for samples, pause_blocks in self._iterate_blocks():
                has_started |= not pause_blocks
                parts = [*(parts if has_started else parts[-2:]), samples]
                update_meter(0, samples)
                if has_started and pause_blocks >= gap_blocks:
                    break
        return np.concatenate(parts)

    def _iterate_blocks(self) -> Iterator[tuple[Samples, int]]:
        """Yield each block's samples and the number of blocks since speech. It ends only by raising."""
        total_s = 0.0
        while (
            min(self._vad.pause_blocks * BLOCK_S, total_s) < _SPEECH_TIMEOUT_S and total_s < _STEP_TIMEOUT_S
        ):
            if not self._pending_blocks:
                self._pending_blocks.extend(self._vad.feed(self._read_samples()))
            while self._pending_blocks:
                block = self._pending_blocks.popleft()
                total_s += BLOCK_S
                yield block.frames.samples.ravel(), block.pause_blocks
        raise _NoInputError(
            "the microphone picks up too little speech; check that it is the right one, and not muted"
        )

    def _read_samples(self) -> Samples:
        try:
            item = self._input_queue.get(timeout=_AUDIO_TIMEOUT_S)
        except queue.Empty:
            raise _NoInputError(
                f"the microphone delivered no audio for {_AUDIO_TIMEOUT_S} s; plug it in again"
            ) from None
        if isinstance(item, VoxlatchError):
            raise _NoInputError(str(item))
        return item

    def _receive_audio(self, source: Iterator[Samples]) -> None:
        """Drain `source`, which would otherwise overflow while the main thread builds a speaker model."""
        try:
            for samples in source:
                self._input_queue.put(samples)
        except VoxlatchError as error:
            self._input_queue.put(error)
        except ValueError:  # the source was closed
            pass

    @contextmanager
    def _open_level_meter(
        self, label: str, total: float | None
    ) -> Iterator[Callable[[float, Samples], None]]:
        columns = (
            TextColumn(label),
            BarColumn(30),
            TextColumn("{task.description}"),
        )
        with Progress(*columns, console=self._console, transient=True) as progress:
            task = progress.add_task("", total=total)

            def update_meter(completed: float, samples: Samples) -> None:
                bar_count = int(np.clip((compute_level_db(samples) + 60) / 3, 0, 20))
                warning = " too loud" if np.abs(samples).max() > 0.98 else ""
                progress.update(
                    task, completed=completed, description=f"level |{'#' * bar_count:<20}|{warning}"
                )

            yield update_meter
