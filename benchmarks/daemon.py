"""The running daemon's memory, processor time and delay, on the audio harness with a real Mosquitto.

    python -m benchmarks.daemon ROSTER [SPEECH...] [--digits corpus/digits/ar-01] [--tls] [--keypad]

It listens to a quiet room, processes each SPEECH file, and reloads its roster. With --digits it is a
challenge door, and that speaker is enrolled too and answers prompts.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from tests.harnesses.audio import LOUDSPEAKER, MICROPHONE, AudioHarness
from tests.harnesses.broker import Mosquitto
from tests.harnesses.daemon import LED, LOCK, RELAY, DaemonHarness, make_silence
from tests.harnesses.speech import DigitSpeaker
from tests.harnesses.waiting import wait_until
from voxlatch import read_audio
from voxlatch.audio.samples import RATE_HZ


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("roster", type=Path)
    parser.add_argument("speech", type=Path, nargs="*")
    parser.add_argument("--seconds", type=float, default=60, help="of quiet")
    parser.add_argument("--digits", type=Path, help="one speaker's directory in the corpus")
    parser.add_argument("--answers", type=int, default=10)
    parser.add_argument("--tls", action="store_true")
    parser.add_argument("--keypad", action="store_true", help="and a loudspeaker; it need not be plugged in")
    options = parser.parse_intermixed_args()
    with ExitStack() as stack:
        work_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        audio = stack.enter_context(AudioHarness())
        broker = stack.enter_context(Mosquitto(work_directory, tls=options.tls))
        roster = shutil.copytree(options.roster, work_directory / "desk")
        settings = {
            "microphone": {"device": MICROPHONE},
            "mqtt": {"url": broker.url} | ({"ca_file": str(broker.ca_file)} if options.tls else {}),
        }
        if options.keypad:
            settings |= {
                "keypad": {"role": "opens", "device": "keypad"},
                "loudspeaker": {"device": LOUDSPEAKER},
            }
        if options.digits:
            speaker = DigitSpeaker(options.digits.parents[1], options.digits.name)
            speaker.enroll("answerer", roster, work_directory)
            settings |= {"lock": LOCK | {"unlock_on": "challenge"}, "loudspeaker": {"device": LOUDSPEAKER}}
            settings |= {"pins": {"led": LED}}
        audio.start_noise_floor()
        door = stack.enter_context(DaemonHarness(work_directory, roster, audio.env, **settings)).start()
        process = psutil.Process(door.process.pid)
        time.sleep(2)
        process.cpu_percent()
        time.sleep(options.seconds)
        load = f"{process.cpu_percent():.1f}% of a core"
        print(f"quiet room, {door.get_status()['people']} people: {load}, {format_memory(door)}")
        if options.digits:
            delays_s = measure_answer_delays_s(door, audio, speaker, options.answers)
            summary = f"median {statistics.median(delays_s):.2f} s, at most {max(delays_s):.2f} s"
            print(
                f"from an answer's end to the relay, {len(delays_s)} of {options.answers} let in: {summary}"
            )
        for path in options.speech:
            audio.play_audio(np.concatenate([read_audio(path), make_silence(6)]))
        print(f"after {len(door.read_events())} events: {format_memory(door)}")
        (door.roster / "roster.json").touch()
        touched_s = time.monotonic()
        wait_until(lambda: door.read_log().count("roster revision") == 2, "the roster")
        print(f"a new roster is taken in {time.monotonic() - touched_s:.2f} s: {format_memory(door)}")


def measure_answer_delays_s(
    door: DaemonHarness, audio: AudioHarness, speaker: DigitSpeaker, count: int
) -> list[float]:
    """Return the delays from each answer's end, its last sample within 26 dB of its peak, to the relay."""
    microphone, delays_s = audio.start_capture("mic"), []
    for prompt_count in range(1, count + 1):
        wait_until(
            lambda prompt_count=prompt_count: (
                door.pins.read_levels(LED).endswith("0") or len(door.read_events("prompt")) == prompt_count
            )
        )
        if len(door.read_events("prompt")) < prompt_count:
            audio.play_audio(speaker.speak_digits("0123456", utterance_index=4)[:-RATE_HZ])
        digits = door.wait_for_event("prompt", prompt_count)["digits"]
        granted = len(door.read_events("granted"))
        wait_until(lambda: door.pins.read_levels(LED).endswith("1"), "the beep")
        start = len(microphone())
        audio.play_audio(
            np.concatenate(
                [speaker.speak_digits(digits, utterance_index=3 + prompt_count % 5), make_silence(2)]
            )
        )
        amplitudes, now_s = np.abs(microphone()[start:]), time.monotonic()
        if len(door.read_events("granted")) > granted:
            ended_s = (
                now_s - (len(amplitudes) - np.flatnonzero(amplitudes > amplitudes.max() / 20)[-1]) / RATE_HZ
            )
            delays_s.append(
                [time_s for time_s, level in door.pins.read_transitions(RELAY) if level == "1"][-1] - ended_s
            )
    return delays_s


def format_memory(door: DaemonHarness) -> str:
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{door.process.pid}/status").read_text().splitlines()
    )
    resident, peak = (int(status[key].split()[0]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM"))
    return f"{resident:.1f} MB resident, {peak:.1f} MB at most"


if __name__ == "__main__":
    main()
