"""The backup file: a ZIP archive of a roster and optionally attendance, optionally encrypted with age."""

import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec
import pyrage

from voxlatch.errors import VoxlatchError
from voxlatch.paths import path_exists
from voxlatch.roster.atomic import open_atomically, sync_directory
from voxlatch.roster.lockdown import LOCKDOWN_FILE
from voxlatch.roster.manifest import MANIFEST_FILE, MODELS_DIRECTORY, RULES_FILE, read_manifest
from voxlatch.roster.recovery import find_rule_damage
from voxlatch_trainer.admin.audit import record_action
from voxlatch_trainer.admin.console_records import RECORDS_FILE, export_records
from voxlatch_trainer.admin.console_store import StoreError, has_store
from voxlatch_trainer.admin.doors import DOORS_FILE
from voxlatch_trainer.admin.file_repair import describe_files, read_intact
from voxlatch_trainer.admin.revoked_cards import REVOKED_CARDS_FILE
from voxlatch_trainer.admin.transaction import edit_roster, lock_roster, read_roster
from voxlatch_trainer.enrollment.recordings import RECORDINGS_DIRECTORY

FORMAT = 1
DATABASE_FILE = "attendance.db"
MAX_BYTES = 50_000_000_000
MAX_ENCRYPTED_BYTES = 2_000_000_000  # the library encrypts with a passphrase only in memory
_HEADER_FILE = "voxlatch-backup.json"
_TOP_LEVEL_FILES = (MANIFEST_FILE, RULES_FILE, DOORS_FILE, LOCKDOWN_FILE, REVOKED_CARDS_FILE)
_ENTRY_PATTERN = re.compile(
    "|".join(map(re.escape, (_HEADER_FILE, DATABASE_FILE, RECORDS_FILE, *_TOP_LEVEL_FILES)))
    + rf"|{MODELS_DIRECTORY}/[0-9a-f]{{64}}|{RECORDINGS_DIRECTORY}/[0-9a-f]{{64}}\.wav"
)
_AGE_MAGIC, _ZIP_MAGIC = b"age-encryption.org/", b"PK\x03\x04"


class _Header(msgspec.Struct):
    format: int


def write_backup(
    path: Path, roster_directory: Path, database: str | None, passphrase: str | None
) -> list[str]:
    """Write a backup to `path`, and return a description of each damaged file that it omits."""
    if damage := find_rule_damage(roster_directory, read_manifest(roster_directory)):
        raise VoxlatchError(f"no backup is written, since it could not be restored: {damage}")
    with edit_roster(roster_directory):
        pass  # records manual edits, so that a later reversal of one supersedes the backup
    with open_output(path) as file:
        buffer = file if passphrase is None else io.BytesIO()
        with zipfile.ZipFile(
            buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            archive.writestr(_HEADER_FILE, msgspec.json.encode(_Header(FORMAT)))
            omitted = _add_roster(archive, roster_directory)
            if database:
                _add_database(archive, database)
        if isinstance(buffer, io.BytesIO):
            _check_size(path, buffer.tell(), MAX_ENCRYPTED_BYTES)
            file.write(pyrage.passphrase.encrypt(buffer.getvalue(), passphrase))
    record_action(roster_directory, "made a backup")
    return omitted


@contextmanager
def open_output(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` for an archive that only its owner can read. It may replace only another archive."""
    if path_exists(path) and (magic := _read_magic(path)) and not magic.startswith((_AGE_MAGIC, _ZIP_MAGIC)):
        raise VoxlatchError(f"{path} exists and is not an archive; choose another name")
    if not path_exists(path.parent):
        raise VoxlatchError(f"the directory {path.parent} does not exist")
    with open_atomically(path) as file:
        yield file
    sync_directory(path.parent)


def is_encrypted(path: Path) -> bool:
    return _read_magic(path) == _AGE_MAGIC


@contextmanager
def extract_backup(path: Path, passphrase: str | None) -> Iterator[Path]:
    """Yield a private temporary directory with the roster, and with `DATABASE_FILE` if the backup has one."""
    source: Path | io.BytesIO = path
    if passphrase is not None:
        _check_size(path, path.stat().st_size, 2 * MAX_ENCRYPTED_BYTES)
        try:
            source = io.BytesIO(pyrage.passphrase.decrypt(path.read_bytes(), passphrase))
        except pyrage.DecryptError as error:
            raise VoxlatchError(
                f"cannot decrypt {path}: wrong passphrase or damaged file ({error})"
            ) from None
    with tempfile.TemporaryDirectory() as directory:
        try:
            with zipfile.ZipFile(source) as archive:
                if (
                    version := msgspec.json.decode(archive.read(_HEADER_FILE), type=_Header).format
                ) != FORMAT:
                    raise VoxlatchError(
                        f"{path} has format {version}, and this voxlatch reads {FORMAT}; upgrade it"
                    )
                members = [
                    member for member in archive.infolist() if _ENTRY_PATTERN.fullmatch(member.filename)
                ]
                _check_size(path, sum(member.file_size for member in members), MAX_BYTES)
                archive.extractall(directory, members)
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError) as error:
            raise VoxlatchError(f"{path} is damaged, or is not from `voxlatch backup`: {error}") from None
        yield Path(directory)


def _add_roster(archive: zipfile.ZipFile, roster_directory: Path) -> list[str]:
    omitted = []
    with lock_roster(roster_directory):
        for name in _TOP_LEVEL_FILES:
            if path_exists(roster_directory / name):
                archive.write(roster_directory / name, name)
        for path, description in describe_files(read_roster(roster_directory).manifest).items():
            if (content := read_intact(roster_directory / path)) is None:
                omitted.append(f"{description} ({roster_directory / path})")
            else:
                archive.writestr(path.as_posix(), content)
        if has_store(roster_directory):
            try:
                archive.writestr(RECORDS_FILE, export_records(roster_directory))
            except StoreError as error:
                omitted.append(f"the console's audit log and consents ({error})")
    return omitted


def _add_database(archive: zipfile.ZipFile, database: str) -> None:
    from voxlatch_attendance.store.snapshot import copy_database

    with tempfile.TemporaryDirectory() as directory:
        copy_database(database, snapshot := str(Path(directory, DATABASE_FILE)))
        archive.write(snapshot, DATABASE_FILE)


def _read_magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(_AGE_MAGIC))


def _check_size(path: Path, byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise VoxlatchError(f"the backup {path} has {byte_count:,} bytes, and the limit is {max_bytes:,}")
