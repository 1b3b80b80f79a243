"""An aarch64 Python under qemu, with a door's requirements and this checkout. Its timing is meaningless."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from tests.harnesses.prerequisites import require_program

REPOSITORY = Path(__file__).parents[2]
_CPU_INFO = "".join(
    f"processor\t: {core}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n"
    "CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"
    for core in range(os.cpu_count())
)


def get_arm_python():
    """Return the path of a program that behaves as `python` on a 64-bit Pi. The first call downloads it."""
    qemu = require_program("qemu-aarch64-static")
    require_program("apt-get")
    requirements = [REPOSITORY / name for name in ("requirements.txt", "requirements-neural.txt")]
    inputs = b"".join(map(Path.read_bytes, requirements)) + bytes(REPOSITORY)
    version = hashlib.sha256(inputs).hexdigest()[:12]
    root = Path(tempfile.gettempdir(), f"voxlatch-arm-{os.getuid()}-{version}")
    launcher = root / "usr/bin/python-on-qemu"
    with FileLock(f"{root}.lock"):
        if not launcher.exists():
            shutil.rmtree(root, ignore_errors=True)
            python = _unpack_debian(root)
            platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "2014")]
            target = [f"--target={root}/site", f"--python-version={python.name.removeprefix('python')}"]
            pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", "--no-compile"]
            subprocess.run([*pip, *platforms, *target, *(f"-r{path}" for path in requirements)], check=True)
            (root / "proc").mkdir(exist_ok=True)
            (root / "proc/cpuinfo").write_text(_CPU_INFO)  # onnxruntime would read the host's
            # -0 makes the launcher sys.executable, so that Python's children run under qemu too.
            command = shlex.join(map(str, [qemu, "-cpu", "cortex-a72", "-L", root, "-0", launcher, python]))
            path = shlex.quote(f"{root}/site:{REPOSITORY}/device")
            launcher.write_text(
                f'#!/bin/sh\nunset OPENBLAS_CORETYPE\nPYTHONPATH={path} exec {command} "$@"\n'
            )
            launcher.chmod(0o755)
    return launcher


def run_on_arm(code, *arguments):
    """Run the Python snippet `code` on aarch64, and return its standard output."""
    command = [get_arm_python(), "-c", code, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _unpack_debian(root):
    apt = root / "apt"
    for subdirectory in ("lists/partial", "cache/archives/partial"):
        (apt / subdirectory).mkdir(parents=True)
    (apt / "status").touch()
    private_paths = {"State::Lists": apt / "lists", "State::status": apt / "status", "Cache": apt / "cache"}
    # Raspberry Pi OS is built on Trixie, whatever this machine runs.
    (apt / "sources.list").write_text("deb http://deb.debian.org/debian trixie main\n")
    private_paths |= {"Etc::SourceList": apt / "sources.list", "Etc::SourceParts": apt / "lists/partial"}
    options = [f"-oDir::{key}={path}" for key, path in private_paths.items()]
    apt_get = ["apt-get", "-qq", *options, "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64"]
    subprocess.run([*apt_get, "update"], check=True)
    packages = ["--download-only", "--no-install-recommends", "python3", "libstdc++6"]
    subprocess.run([*apt_get, "install", *packages], check=True)
    for package in (apt / "cache/archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, root], check=True)
    shutil.rmtree(apt)
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    return (root / "usr/bin/python3").resolve()
