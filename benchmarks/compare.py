"""voxlatch beside its peers in one run: the door protocol, and time and memory on one core.

    pip install '.[dev]' sherpa-onnx resemblyzer
    python benchmarks/compare.py CORPUS [--neural ROSTER NETWORK.onnx] [--only NAME...] [--quick]

ROSTER was made by `voxlatch background --embedder NETWORK.onnx`, and sherpa-onnx gets that file. Each system
runs in a process of its own, on audio that is already decoded or, for `file ms`, from a WAV file. Times are
CPU time.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
from peers import PEERS

ARITHMETIC_BY_SYSTEM = {"voxlatch": "float", "voxlatch-fixed": "fixed", "voxlatch-neural": "float"}
NEED_NETWORK = {"voxlatch-neural", "sherpa-onnx"}
TIMED_CLIPS = 100


def prepare_inputs(arguments, work_directory):

    from voxlatch_trainer.data.corpus import read_speech_by_speaker
    from voxlatch_trainer.data.discovery import list_speaker_directories
    from voxlatch_trainer.enrollment.recordings import encode_wav
    from voxlatch_trainer.evaluation.door_protocol import (
        create_roster_like,
        iterate_conditions,
        list_enrollment_sources,
    )

    door = arguments.corpus / "door"
    np.savez(
        work_directory / "enroll.npz", **read_speech_by_speaker(list_speaker_directories(door / "enroll"))
    )
    for name, attempts in iterate_conditions(door):
        if name == "quiet":  # spread over members and strangers
            timed_attempts = attempts[:: len(attempts) // TIMED_CLIPS][:TIMED_CLIPS]
            np.savez(work_directory / "timed.npz", *(samples for _, samples in timed_attempts))
            for index, (_, samples) in enumerate(timed_attempts):
                (work_directory / f"arr_{index}.wav").write_bytes(encode_wav(samples))
        if name != "same_long" and not arguments.quick:
            clips = {f"{index}/{speaker}": samples for index, (speaker, samples) in enumerate(attempts)}
            np.savez(work_directory / f"condition-{name}.npz", **clips)
    if not arguments.only or {*arguments.only} & {*ARITHMETIC_BY_SYSTEM} - NEED_NETWORK:
        create_roster_like(work_directory / "gmm", list_enrollment_sources(door), None)
    if arguments.neural:
        create_roster_like(work_directory / "neural", list_enrollment_sources(door), arguments.neural[0])
        shutil.copy(arguments.neural[1], work_directory / "network.onnx")


def time_per_clip(function, work_directory, *, files=False):
    """Return the mean CPU time of `function` per clip in milliseconds, after five warm-up calls."""
    clips, times = np.load(work_directory / "timed.npz"), []
    for key in clips:
        samples, start = work_directory / f"{key}.wav" if files else clips[key], time.process_time()
        function(samples)
        times.append(time.process_time() - start)
    return round(1000 * float(np.mean(times[5:])), 2)


def get_resident_mb():
    return round(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6)


def run_protocol(score, work_directory):
    results = {}
    for path in sorted(work_directory.glob("condition-*")):
        attempts = [(key.split("/")[1], samples) for key, samples in np.load(path).items()]
        results[path.stem.removeprefix("condition-")] = "{miss_at_1:.1f} / {eer:.1f}".format(
            **score(attempts).summarize_metrics()
        )
    return results


def measure_agreement(fixed, floating, work_directory):
    """Count the clips on which both rosters name the same speaker, among those that either accepts."""
    results = {}
    for path in sorted(work_directory.glob("condition-*")):
        names = [
            [roster.identify(samples).speaker for roster in (fixed, floating)]
            for samples in np.load(path).values()
        ]
        same = [a == b for a, b in names if a or b]
        results[path.stem.removeprefix("condition-")] = f"{sum(same)} of {len(same)}"
    return results


def measure_voxlatch(name, work_directory):
    from voxlatch import Roster
    from voxlatch.features.vad import find_speech
    from voxlatch.recognition.pipeline import verify_speaker

    directory = work_directory / ("neural" if name in NEED_NETWORK else "gmm")
    roster = Roster.open(directory, arithmetic=ARITHMETIC_BY_SYSTEM[name])
    recognizer = roster.recognizer

    def decide(samples):
        speech = find_speech(recognizer.analyzer.analyze_recording(samples), recognizer.arithmetic)
        return verify_speaker(
            recognizer.roster_scorer,
            recognizer.roster_scorer.compute_statistics(speech),
            recognizer.stranger_rate,
        )

    row = {
        "decision ms": time_per_clip(decide, work_directory),
        "streamed ms": time_per_clip(roster.identify, work_directory),
        "MB": get_resident_mb(),
    }
    row["file ms"] = time_per_clip(roster.identify, work_directory, files=True)
    row["all scores ms"] = time_per_clip(roster.identify_with_scores, work_directory, files=True)
    speakers = {
        str(index): recognizer.speakers[recognizer.names[index % len(recognizer.names)]]
        for index in range(1000)
    }
    row["1,000 ms"] = time_per_clip(
        Roster(roster.manifest, recognizer.with_speakers(speakers)).identify, work_directory
    )
    from voxlatch_trainer.evaluation.door_protocol import score_attempts

    if name == "voxlatch-fixed":
        return row | measure_agreement(roster, Roster.open(directory), work_directory)
    return row | run_protocol(lambda attempts: score_attempts(attempts, recognizer), work_directory)


def measure_peer(name, work_directory):
    peer, enrollment = PEERS[name](work_directory / "network.onnx"), np.load(work_directory / "enroll.npz")
    names = list(enrollment)
    for person in names:
        peer.enroll_speaker(enrollment[person])
    row = {
        "decision ms": time_per_clip(
            lambda samples: peer.normalize_scores(peer.compute_scores(samples)), work_directory
        ),
        "MB": get_resident_mb(),
    }
    from scipy.io import wavfile

    from voxlatch_trainer.evaluation.metrics import ScoredAttempts

    def score_file(path):
        return peer.normalize_scores(peer.compute_scores(wavfile.read(path)[1] / np.float32(32768)))

    row["file ms"] = time_per_clip(score_file, work_directory, files=True)

    def score(attempts):
        target_indices = np.array(
            [names.index(speaker) if speaker in names else -1 for speaker, _ in attempts]
        )
        raw_scores = [peer.compute_scores(samples) for _, samples in attempts]
        impostor_scores = [
            peer.normalize_scores(scores[np.arange(len(names)) != target_index]).max()
            for scores, target_index in zip(raw_scores, target_indices, strict=True)
        ]
        return ScoredAttempts(
            names,
            target_indices,
            np.array([peer.normalize_scores(scores) for scores in raw_scores]),
            np.array(impostor_scores),
        )

    return row | run_protocol(score, work_directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--neural", type=Path, nargs=2, metavar=("ROSTER", "NETWORK"))
    parser.add_argument("--only", nargs="+", choices=[*ARITHMETIC_BY_SYSTEM, *PEERS])
    parser.add_argument("--quick", action="store_true", help="time and memory alone")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if name := arguments.measure:
        print(
            json.dumps(
                (measure_voxlatch if name in ARITHMETIC_BY_SYSTEM else measure_peer)(name, arguments.corpus)
            )
        )
        return
    columns = [
        "decision ms",
        "streamed ms",
        "file ms",
        "all scores ms",
        "1,000 ms",
        "MB",
        "same",
        "quiet",
        "quiet_long",
        "noisy",
        "noisy_long",
    ]
    with tempfile.TemporaryDirectory() as work_directory:
        prepare_inputs(arguments, Path(work_directory))
        print(
            "Conditions show miss at 1% / EER, in percent; for fixed point, agreement with floats.\n",
            " " * 15,
            *(f"{column:>12}" for column in columns),
        )
        for name in arguments.only or [*ARITHMETIC_BY_SYSTEM, *PEERS]:
            if name in NEED_NETWORK and not arguments.neural:
                print(f"{name:<16} needs --neural")
                continue
            result = subprocess.run(
                [sys.executable, __file__, work_directory, "--measure", name], capture_output=True, text=True
            )
            if result.returncode:
                print(f"{name:<16} failed: {result.stderr.splitlines()[-1]}")
                continue
            row = json.loads(result.stdout.splitlines()[-1])
            print(f"{name:<16}", *(f"{row.get(column, ''):>12}" for column in columns), flush=True)


if __name__ == "__main__":
    main()
