"""Sends a roster to doors, and fetches a door's roster."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.roster import toml_file
from voxlatch.roster.archive import ARCHIVE_MARKER, extract_roster_archive, write_roster_archive
from voxlatch.roster.door_report import DoorReport
from voxlatch.roster.lockdown import read_lockdown
from voxlatch.roster.manifest import RULES_FILE, read_manifest
from voxlatch.roster.rules import parse_rules
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_trainer.admin import doors
from voxlatch_trainer.admin.door_status import describe_failure
from voxlatch_trainer.admin.remote import DoorOutcome, RemoteDoor, contact_doors, describe_ssh_failure
from voxlatch_trainer.admin.transaction import edit_roster, read_roster
from voxlatch_trainer.admin.validation import find_misspelled_doors
from voxlatch_trainer.enrollment.speaker_models import upgrade_models

RETRY_INTERVAL_S = 5
_TIMEOUT_S = 900  # for the largest archive on a slow network


@dataclass(frozen=True)
class PushPlan:
    remotes: list[RemoteDoor]
    notices: list[str]


@dataclass(frozen=True)
class PushResult:
    reports: dict[RemoteDoor, DoorReport]
    errors: dict[RemoteDoor, str]
    warnings: list[str]  # about the rules


def prepare_push(
    roster_directory: Path,
    hosts: Sequence[str] = (),
    config: str | None = None,
    ssh_config: Path | None = None,
    *,
    dry_run: bool = False,
) -> PushPlan:
    """Select `hosts`, or else all known doors. Unless `dry_run`, upgrade the models of an earlier release."""
    read_manifest(roster_directory)
    if not (remotes := doors.get_remotes(roster_directory, hosts, config, ssh_config)):
        raise VoxlatchError(doors.NO_DOORS_MESSAGE)
    notices = []
    if other_hosts := [host for host in doors.read_doors(roster_directory) if hosts and host not in hosts]:
        notices.append(
            f"warning: not sent to {', '.join(other_hosts)}; `voxlatch push` alone reaches every door"
        )
    if not dry_run:
        try:
            with edit_roster(roster_directory) as transaction:
                upgrade_notices = upgrade_models(transaction)
            notices += upgrade_notices
        except VoxlatchError as error:  # must not delay a revocation, so the stored models are pushed
            notices.append(f"warning: the voices were not rebuilt on the models of this release: {error}")
    return PushPlan(remotes, notices)


def push_roster(
    roster_directory: Path, remotes: Sequence[RemoteDoor], *, replace: bool = False, dry_run: bool = False
) -> PushResult:
    """Send the roster to `remotes` once. An invalid roster raises before any door is contacted.

    `replace` discards a different roster on a door. With `dry_run`, doors only report what would change.
    """
    outcomes = _pack_and_send(roster_directory, remotes, replace, dry_run)
    if not dry_run:
        doors.record_reports(roster_directory, outcomes)
    snapshot, known_doors = RosterSnapshot.read(roster_directory), doors.read_doors(roster_directory)
    reports, errors = {}, {}
    for remote in remotes:
        if isinstance(outcome := outcomes[remote], VoxlatchError):
            errors[remote] = describe_failure(outcome, known_doors.get(remote.host), snapshot.manifest)
        else:
            reports[remote] = outcome
    door_names = doors.read_door_names(roster_directory) | {
        report.door.lower() for report in reports.values()
    }
    return PushResult(reports, errors, list(find_misspelled_doors(snapshot.rules.door_names, door_names)))


def push_until_confirmed(
    roster_directory: Path, remotes: Sequence[RemoteDoor], *, replace: bool = False
) -> Iterator[PushResult]:
    """Yield the result of each push, retrying failed doors every `RETRY_INTERVAL_S` until none is left.

    If the roster or the lockdown state changes meanwhile, it is sent to all `remotes` again.
    """

    def read_version() -> object:
        return RosterSnapshot.read(roster_directory).history.changes, read_lockdown(roster_directory)

    failed_remotes: list[RemoteDoor] = []
    sent_version = None
    while (version := read_version()) != sent_version or failed_remotes:
        result = push_roster(
            roster_directory, failed_remotes if version == sent_version else remotes, replace=replace
        )
        failed_remotes, sent_version = list(result.errors), version
        yield result
        if failed_remotes:
            time.sleep(RETRY_INTERVAL_S)


def _pack_and_send(
    roster_directory: Path, remotes: Sequence[RemoteDoor], replace: bool, dry_run: bool
) -> dict[RemoteDoor, DoorOutcome]:
    options = ["--replace"] * replace + ["--dry-run"] * dry_run
    with tempfile.TemporaryDirectory() as temporary_directory:
        archive_path = Path(temporary_directory, "roster.tar")
        pack_roster(roster_directory, archive_path, dry_run=dry_run)
        return dict(contact_doors(remotes, lambda remote: send_archive(remote, archive_path, *options)))


def send_archive(remote: RemoteDoor, archive_path: Path, *options: str) -> DoorReport:
    """Send the output of `pack_roster` to `remote`. `options` are those of `voxlatchd receive`."""
    with archive_path.open("rb") as file:
        return remote.request_report("receive", *options, stdin=file, timeout_s=_TIMEOUT_S)


def pack_roster(roster_directory: Path, archive_path: Path, *, dry_run: bool = False) -> RosterSnapshot:
    """Write the roster archive to `archive_path`, and return its content.

    Unless `dry_run`, manual edits enter the history first.
    """
    with (
        nullcontext(read_roster(roster_directory))
        if dry_run
        else edit_roster(roster_directory) as transaction,
        archive_path.open("wb") as file,
    ):
        rules = toml_file.read_text(roster_directory / RULES_FILE)
        parse_rules(
            rules, roster_directory / RULES_FILE, [person.name for person in transaction.manifest.people]
        )
        write_roster_archive(
            file, roster_directory, transaction.manifest, rules, read_lockdown(roster_directory)
        )
    return RosterSnapshot(roster_directory, transaction.manifest, transaction.tables)


def fetch_roster(remote: RemoteDoor, output_directory: Path) -> None:
    """Download the roster of `remote` into `output_directory`."""
    with tempfile.TemporaryFile() as archive, remote.start_command("send") as ssh:
        assert ssh.stdout and ssh.stderr
        while (line := ssh.stdout.readline()) and line != ARCHIVE_MARKER:  # a login script may print first
            pass
        shutil.copyfileobj(ssh.stdout, archive)
        stderr = ssh.stderr.read()
        if ssh.wait():
            raise VoxlatchError(
                f"{remote.host} is not a directory, and as a door: "
                f"{describe_ssh_failure(ssh.returncode, stderr)}"
            )
        archive.seek(0)
        extract_roster_archive(archive, output_directory)
