"""Time and peak memory of each `voxlatch` command, at 40 people and at ten times that.

python benchmarks/commands.py CORPUS
"""

import os
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

VOXLATCH = Path(sys.executable).with_name("voxlatch")


def time_command(label, *arguments):
    start = time.perf_counter()
    process = subprocess.Popen(
        [VOXLATCH, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    failure = f"  ({errors.splitlines()[-1][:90]})" if status else ""
    print(
        f"{label:<44} {time.perf_counter() - start:6.2f} s {usage.ru_maxrss / 1024:5.0f} MB{failure}",
        flush=True,
    )


def write_hour(path, speaker):
    """Write an hour of `speaker` to `path`, in its own process: a child inherits its parent's peak memory."""
    from voxlatch.audio.pcm import encode_pcm
    from voxlatch_trainer.data.corpus import read_joined_audio

    pcm = encode_pcm(read_joined_audio([Path(speaker)]))
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        for _ in range(3600 * 32_000 // len(pcm)):
            file.writeframes(pcm)


def main(corpus, work_directory):
    newcomer, impostor = sorted((corpus / "door/enroll").iterdir())[:2]
    clips, hour_path = sorted(corpus.glob("door/quiet/*/*"))[::10][:100], work_directory / "hour.wav"
    subprocess.run([sys.executable, __file__, hour_path, impostor], check=True)
    speakers = [*sorted(corpus.glob("sentences/*")), *sorted(corpus.glob("background/libri-*"))]
    time_command("--help", "--help")
    for size in (40, 400):
        (people_directory := work_directory / f"team-{size}").mkdir()
        for speaker in speakers[:size]:
            (people_directory / speaker.name).symlink_to(speaker)
        roster = "--roster", work_directory / f"roster-{size}"
        print(f"\n{size} people")
        time_command("enroll --from", "enroll", "--from", people_directory, *roster)
        time_command("enroll, 30 s of speech", "enroll", "Newcomer", newcomer, *roster)
        time_command("identify, one clip", "identify", clips[0], *roster)
        time_command("identify, 100 clips", "identify", *clips, *roster)
        time_command(
            "identify --all-scores, an hour of a stranger", "identify", hour_path, "--all-scores", *roster
        )
        time_command("enroll, an hour", "enroll", "Talker", hour_path, *roster)
        time_command("list", "list", *roster)
        time_command("access", "access", "Newcomer", "--hours", "mon-fri 08:00-18:00", *roster)
        time_command("set", "set", "--stranger-rate", "0.002", *roster)
        time_command("forget", "forget", "Newcomer", *roster)
        time_command("rebuild", "rebuild", *roster)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        write_hour(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as directory:
            main(Path(sys.argv[1]).resolve(), Path(directory))
