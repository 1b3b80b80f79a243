"""Decodes audio files in a child process, because importing PyAV would add 25 MB to the daemon."""

import logging
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from voxlatch.audio.samples import Samples
from voxlatch.errors import VoxlatchError

log = logging.getLogger(__name__)


def decode_files(paths: Sequence[Path]) -> Iterator[tuple[int, Samples]]:
    """Yield the blocks of each file in `paths` in order, each with the index of its file."""
    command = [sys.executable, "-P", "-m", __name__, *map(str, paths)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout and child.stderr
        while len(header := child.stdout.read(8)) == 8:
            index, byte_count = np.frombuffer(header, np.int32).tolist()
            yield index, np.frombuffer(child.stdout.read(byte_count), np.float32)
        stderr_lines = child.stderr.read().decode(errors="replace").splitlines()
        if child.wait():
            raise VoxlatchError(stderr_lines[-1] if stderr_lines else f"decoding {paths[0]} was interrupted")
        for line in stderr_lines:
            log.warning("%s", line)


def _write_decoded_blocks() -> None:
    from voxlatch.audio.files import read_blocks

    try:
        for index, path in enumerate(sys.argv[1:]):
            for block in read_blocks(Path(path)):
                sys.stdout.buffer.write(np.array([index, block.nbytes], np.int32).tobytes() + block.tobytes())
    except VoxlatchError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _write_decoded_blocks()
