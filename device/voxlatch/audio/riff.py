"""Distinguishes a WAV file with metadata after its samples from one whose header has a stale length."""

import os
import re
from typing import BinaryIO, Literal

_BYTE_ORDERS: dict[bytes, Literal["little", "big"]] = {
    b"RIFF": "little",
    b"RIFX": "big",
    b"RF64": "little",
    b"BW64": "little",
}
_MAX_CHUNKS = 1000  # before the samples
_CHUNK_HEADER_BYTES = 8
_TAG = re.compile(rb"LIST|id3 |ID3|TAG|APETAGEX")  # trusted without a length, which some of them lack
_CHUNK_ID = re.compile(rb"(?!RIFF)[A-Za-z_][\w ]{3}")  # RIFF begins a concatenated recording


def has_trailing_metadata(file: BinaryIO) -> bool:
    """Return whether `file` is a WAV with a chunk or tag at the declared end of its samples. Rewind it."""
    if not file.seekable():
        return False
    try:
        file_size = file.seek(0, os.SEEK_END)
        file.seek(0)
        byte_order = _BYTE_ORDERS.get(file.read(12)[:4])
        if not byte_order or not (data_size := _seek_samples(file, byte_order)):
            return False
        data_end = min(file.tell() + data_size, file_size)
        for offset in (data_end, data_end + data_size % 2):  # not every writer pads a chunk of odd size
            file.seek(offset)
            header = file.read(_CHUNK_HEADER_BYTES)
            chunk_end = offset + _CHUNK_HEADER_BYTES + int.from_bytes(header[4:], byte_order)
            if _TAG.match(header) or (_CHUNK_ID.match(header) and chunk_end <= file_size):
                return True
        return False
    finally:
        file.seek(0)


def _seek_samples(file: BinaryIO, byte_order: Literal["little", "big"]) -> int:
    """Advance `file` from its first chunk to its samples, and return their declared size, or 0."""
    large_size = 0
    for _ in range(_MAX_CHUNKS):
        header = file.read(_CHUNK_HEADER_BYTES)
        size, start = int.from_bytes(header[4:], byte_order), file.tell()
        if header.startswith(b"data"):
            return large_size or size
        if header.startswith(b"ds64"):  # EBU Tech 3306: the sizes of the file and of the samples in 64 bits
            large_size = int.from_bytes(file.read(16)[8:], byte_order)
        file.seek(start + size + size % 2)
    return 0
