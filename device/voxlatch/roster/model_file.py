"""The encoding of a model file: a MessagePack pair of the format number and plain data, never code."""

from pathlib import Path

import msgspec

from voxlatch.errors import VoxlatchError

FORMAT = 3


def encode_model(model: object) -> bytes:
    return msgspec.msgpack.encode((FORMAT, model))


def read_model[T](path: Path, model_type: type[T]) -> T:
    return read_versioned_model(path, {FORMAT: model_type})


def read_versioned_model[T](path: Path, types_by_format: dict[int, type[T]]) -> T:
    """Decode the file at `path` as the type that `types_by_format` gives for its format number."""
    try:
        stored_format, body = msgspec.msgpack.decode(path.read_bytes(), type=tuple[int, msgspec.Raw])
        if stored_format not in types_by_format:
            raise VoxlatchError(
                f"{path} has format {stored_format}, and this voxlatch reads {FORMAT}; upgrade voxlatch"
            )
        return msgspec.msgpack.decode(body, type=types_by_format[stored_format])
    except msgspec.MsgspecError as error:
        raise VoxlatchError(f"{path} is not a model that this voxlatch can use: {error}") from None


def read_format(path: Path) -> int | None:
    """Return the format number, or None if `path` is not a readable model file."""
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=tuple[int, msgspec.Raw])[0]
    except (OSError, msgspec.MsgspecError):
        return None
