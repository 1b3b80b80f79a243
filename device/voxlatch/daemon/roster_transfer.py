"""`voxlatchd receive` and `send`: the door's end of `voxlatch push` and `merge`."""

import ctypes
import fcntl
import gc
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import asdict

from voxlatch.daemon import control
from voxlatch.daemon.allocator import trim_heap
from voxlatch.daemon.erasure import JournalEraser
from voxlatch.daemon.failover_journal import JOURNAL_FILE
from voxlatch.daemon.journal import JOURNAL_ERRORS, Journal
from voxlatch.daemon.report import build_report, find_damage, lock_lockdown, store_lockdown, wait_for_daemon
from voxlatch.daemon.roster_watcher import check_not_stale, is_empty_roster, load_roster
from voxlatch.errors import VoxlatchError
from voxlatch.paths import path_exists
from voxlatch.roster.archive import ARCHIVE_MARKER, extract_roster_archive, write_roster_archive
from voxlatch.roster.atomic import sync_directory, write_atomically
from voxlatch.roster.diff import describe_changes, describe_regressions
from voxlatch.roster.history import get_head, is_descendant, record_changes
from voxlatch.roster.lockdown import LOCKDOWN_FILE, read_lockdown, read_lockdown_or_empty, write_lockdown
from voxlatch.roster.manifest import MANIFEST_FILE, MODELS_DIRECTORY, RULES_FILE, Manifest, read_manifest
from voxlatch.roster.recovery import find_rule_damage, has_usable_history, recover_rules
from voxlatch.roster.rules import read_rules_text
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch.settings import Settings

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_MERGE_ADVICE = "Run `voxlatch merge` with the other copy's directory or with this door, and push again"


class _Version(msgspec.Struct):
    """Stored beside the roster, so that a door with an unreadable manifest still refuses a stale copy."""

    id: str
    revision: int
    head: str | None


def receive_roster(
    settings: Settings, stream: BinaryIO, *, replace: bool, dry_run: bool = False
) -> dict[str, Any]:
    """Validate the archive in `stream` in a staging directory, swap it in, and wait for the daemon.

    Return the fields of a `DoorReport`.
    """
    directory = settings.roster.resolve()
    incoming_directory = directory.with_name(f".{directory.name}-incoming")
    try:
        directory.mkdir(mode=0o700, exist_ok=True)
        with _lock_transfers(directory):
            damage = None if is_empty_roster(directory) else find_damage(directory)
            try:
                extract_roster_archive(stream, incoming_directory)
                if not dry_run:  # a lockdown holds even if the roster is refused
                    store_lockdown(directory, read_lockdown(incoming_directory))
                warnings = load_roster(incoming_directory, settings).find_warnings(settings)
                incoming = RosterSnapshot.read(incoming_directory)
                change_lines = describe_changes(_verify_successor(settings, incoming, replace), incoming)
                gc.collect()  # free memory before the daemon holds two rosters at once
                trim_heap()
                if not dry_run:
                    _install_roster(incoming, directory)
            finally:
                shutil.rmtree(incoming_directory, ignore_errors=True)
            status = (
                control.send_request(settings.state, "status")
                if dry_run
                else _activate_roster(settings, incoming.manifest)
            )
    except OSError as error:
        raise VoxlatchError(f"cannot store the roster in {directory}: {error.strerror}") from None
    if damage:
        warnings.append(f"{'a push would repair' if dry_run else 'repaired'} a damaged roster: {damage}")
    if status and incoming.manifest.tombstones and (status["undelivered"] or status["journal"] != "ok"):
        warnings.append(
            "forgotten names stay in the journal until it is writable and their events are delivered"
        )
    report = build_report(settings, status)
    return asdict(report) | {
        "revision": incoming.manifest.revision,
        "changes": change_lines,
        "warnings": warnings + report.warnings,
    }


def send_roster(settings: Settings, stream: BinaryIO) -> None:
    """Write as much of the roster as is readable to `stream`, without writing to the disk."""
    directory = settings.roster.resolve()
    with _lock_transfers(directory):
        manifest, rules_text = read_manifest(directory), ""
        with suppress(VoxlatchError):
            rules_text = read_rules_text(directory)
        stream.write(b"\n" + ARCHIVE_MARKER)
        lockdown = read_lockdown_or_empty(directory)
        write_roster_archive(stream, directory, manifest, rules_text, lockdown, skip_damaged_models=True)


@contextmanager
def _lock_transfers(directory: Path) -> Iterator[None]:
    """Lock the parent of `directory`, which survives the swap and needs no write access."""
    descriptor = os.open(directory.parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _verify_successor(settings: Settings, incoming: RosterSnapshot, replace: bool) -> RosterSnapshot | None:
    """Raise unless `incoming` may replace the door's roster. Return that one, as far as it can be read."""
    directory, manifest = settings.roster.resolve(), incoming.manifest
    names = {path.name for path in directory.iterdir() if not path.match(".draft-*")}
    if foreign_names := sorted(names - {MANIFEST_FILE, RULES_FILE, MODELS_DIRECTORY, LOCKDOWN_FILE, ".lock"}):
        raise VoxlatchError(
            f"a push would erase {directory / foreign_names[0]}; move it, or give the door its own directory"
        )
    known_ids = {lockdown_id for lockdown_id, _ in read_lockdown(incoming.directory).started}
    if read_lockdown_or_empty(directory).get_active_ids(settings.name) - known_ids:
        raise VoxlatchError(f"the door is in a lockdown that this copy of the roster lacks. {_MERGE_ADVICE}")
    try:
        stored = read_manifest(directory)
    except VoxlatchError:
        current = None
        if not replace:
            with suppress(OSError, ValueError):
                version = msgspec.json.decode(_get_version_path(directory).read_bytes(), type=_Version)
                check_not_stale((version.id, version.revision), version.head, manifest)
    else:
        current = _verify_history(directory, stored, incoming, replace)
    # The daemon may have loaded a newer revision than a damaged directory shows.
    if status := control.send_request(settings.state, "status"):
        check_not_stale((status["roster_id"], status["roster_revision"]), status.get("roster_head"), manifest)
    return current


def _verify_history(
    directory: Path, stored: Manifest, incoming: RosterSnapshot, replace: bool
) -> RosterSnapshot | None:
    """As `_verify_successor`, for a door whose manifest `stored` is readable."""
    current, unrecorded_tables, reenables = None, None, False
    if has_usable_history(stored):
        recovered = recover_rules(directory, stored, incoming)
        current = RosterSnapshot(directory, stored, recovered.build_safe_tables())
        is_merged = get_head(record_changes(stored, current.tables)) in incoming.history.changes
        people = (incoming.people[key] for key in recovered.disabled_ids & incoming.people.keys())
        entries = (incoming.rules.get_entry(person.name) for person in people)
        reenables = not is_merged and any(entry and not entry.disabled for entry in entries)
    elif not (stored.history or find_rule_damage(directory, stored)):
        current = RosterSnapshot.read(directory)
        unrecorded_tables = current.tables
    if stored.id != incoming.manifest.id:
        if not replace:
            raise VoxlatchError("the door holds a different roster; to discard that one, push with --replace")
    elif reenables or not is_descendant(incoming.manifest, stored, unrecorded_tables):
        is_older = current and not reenables and get_head(incoming.manifest) in current.history.changes
        effects = describe_regressions(current, incoming) if current else []
        raise VoxlatchError(
            f"this copy of the roster {'is older than' if is_older else 'has diverged from'} the door's"
            + (f", and would {'; '.join(effects)}" if effects else "")
            + f". {_MERGE_ADVICE}"
        )
    return current


def _install_roster(incoming: RosterSnapshot, directory: Path) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    with lock_lockdown(directory):
        # The lockdown state may have changed during the transfer.
        write_lockdown(incoming.directory, read_lockdown(directory))
        if libc.renameat2(
            _AT_FDCWD, bytes(incoming.directory), _AT_FDCWD, bytes(directory), _RENAME_EXCHANGE
        ):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    version = _Version(incoming.manifest.id, incoming.manifest.revision, get_head(incoming.manifest))
    write_atomically(_get_version_path(directory), msgspec.json.encode(version))
    sync_directory(directory.parent)


def _activate_roster(settings: Settings, manifest: Manifest) -> dict[str, Any] | None:
    """Return the daemon's status once it uses `manifest`. If none is running, do its erasure here."""
    lockdown_revision = read_lockdown(settings.roster).revision
    expected = {
        "roster": "ok",
        "roster_id": manifest.id,
        "roster_revision": manifest.revision,
        "erasing": False,
    }
    control.send_request(settings.state, "status", reload=True)
    status = wait_for_daemon(
        settings,
        lambda status: (
            expected.items() <= status.items() and status["lockdown_revision"] >= lockdown_revision
        ),
        "roster",
    )
    if not status:
        load_roster(settings.roster, settings).with_state(settings.state)
        if manifest.tombstones and path_exists(journal_path := settings.state / JOURNAL_FILE):
            try:
                with closing(Journal(journal_path, settings.limits.journal_events)) as journal:
                    JournalEraser(manifest, settings).erase_events(journal)
            except JOURNAL_ERRORS as error:
                raise VoxlatchError(
                    f"the roster is stored, but forgotten names remain in {journal_path} ({error}); "
                    "start voxlatchd, and push again"
                ) from None
    return status


def _get_version_path(directory: Path) -> Path:
    return directory.with_name(f".{directory.name}-version")
