"""Pushes every change of the roster to the doors, whether a page, a command or an editor made it."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.roster.door_report import DoorReport
from voxlatch.roster.lockdown import LOCKDOWN_FILE, read_lockdown_or_empty
from voxlatch.roster.rules import ANY
from voxlatch_trainer.admin import doors
from voxlatch_trainer.admin.audit import current_actor
from voxlatch_trainer.admin.door_lag import store_access_snapshot
from voxlatch_trainer.admin.door_status import find_roster_problem
from voxlatch_trainer.admin.lockdown import store_lockdown_change
from voxlatch_trainer.admin.push import RETRY_INTERVAL_S, pack_roster, prepare_push
from voxlatch_trainer.admin.remote import RemoteDoor
from voxlatch_trainer.console.door_worker import DoorWorker, RosterArchive, has_lockdown_state
from voxlatch_trainer.console.roster_cache import ROSTER_FILES, RosterCache, Signature, read_signature

log = logging.getLogger(__name__)

_POLL_INTERVAL_S = 0.25
_STOP_TIMEOUT_S = 5


@dataclass(frozen=True)
class DoorState:
    host: str
    name: str
    revision: int | None  # this and `reported_at` survive a restart
    reported_at: datetime | None
    report: DoorReport | None
    error: str | None
    is_current: bool  # it has confirmed the current roster
    needs_lockdown: bool
    has_lockdown_state: bool


class DoorSynchronizer:
    """`adapt_remote` returns how to reach a stored door. `archive_directory` must be private."""

    def __init__(
        self,
        roster_directory: Path,
        roster: RosterCache,
        archive_directory: Path,
        adapt_remote: Callable[[RemoteDoor], RemoteDoor],
    ) -> None:
        self.error: str | None = None  # why no door can be sent the current roster
        self._directory, self._roster, self._adapt_remote = roster_directory, roster, adapt_remote
        self._archive_path = archive_directory / "roster.tar"
        self._archive: RosterArchive | None = None
        self._workers: dict[str, DoorWorker] = {}
        self._workers_lock, self._wake_event, self._is_stopped = threading.Lock(), threading.Event(), False
        self._thread = threading.Thread(target=self._run_loop, name="synchronizer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Stop all threads, and give any push in progress a few seconds to end."""
        self._is_stopped, deadline_s = True, time.monotonic() + _STOP_TIMEOUT_S
        self.wake()
        self._thread.join(_STOP_TIMEOUT_S)
        for worker in self._workers.values():
            worker.stop()
        for worker in self._workers.values():
            worker.join(max(deadline_s - time.monotonic(), 0))

    def wake(self) -> None:
        """Look for a change now, instead of at the next poll."""
        self._wake_event.set()

    def get_remote(self, host: str) -> RemoteDoor:
        """Return the known door `host`. No other destination is ever contacted."""
        if not (worker := self._update_workers().get(host)):
            raise VoxlatchError("this is none of the roster's doors")
        return worker.remote

    def change_lockdown(self, *, release: bool) -> None:
        """Store a lockdown of every door, or its `release`, and start to send it."""
        lockdown = store_lockdown_change(self._directory, [ANY], release=release)
        for worker in self._update_workers().values():
            worker.send_lockdown_now(lockdown, release=release)

    def list_doors(self) -> list[DoorState]:
        lockdown, manifest = read_lockdown_or_empty(self._directory), None
        with suppress(VoxlatchError):  # a lockdown must be confirmed even if the roster is damaged
            manifest = self._roster.get_snapshot().manifest
        states = []
        for host, door in doors.read_doors(self._directory).items():
            worker = self._workers.get(host)
            report = worker.report if worker else None
            state = DoorState(
                host,
                report.door if report else door.name or host,
                report.revision if report else door.revision,
                door.reported_at,
                report,
                worker.error if worker else None,
                is_current=bool(report and manifest and not find_roster_problem(report, manifest)),
                needs_lockdown=bool(lockdown.get_active_ids(door.name or ANY)),
                has_lockdown_state=has_lockdown_state(report, lockdown),
            )
            states.append(state)
        return sorted(states, key=lambda state: state.name.lower())

    def _run_loop(self) -> None:
        current_actor.set("the console")
        polled: Signature = ()
        packed: Signature = ()
        retry_s = math.inf
        while not self._is_stopped:
            is_woken = self._wake_event.is_set()
            self._wake_event.clear()
            try:
                previous, polled = polled, read_signature(self._directory, (*ROSTER_FILES, LOCKDOWN_FILE))
                is_settled = is_woken or polled == previous  # an editor may be halfway through saving
                if self._update_workers() and is_settled and (polled != packed or time.monotonic() > retry_s):
                    packed, retry_s = polled, time.monotonic() + RETRY_INTERVAL_S
                    self._pack_archive()
                    self.error, retry_s = None, math.inf
            except Exception as error:  # the thread must survive, or no later change would be pushed
                if str(error) != self.error:
                    is_expected = isinstance(error, VoxlatchError | OSError)
                    log.warning("the roster cannot be pushed: %s", error, exc_info=not is_expected)
                self.error, retry_s = str(error), min(retry_s, time.monotonic() + RETRY_INTERVAL_S)
            self._wake_event.wait(_POLL_INTERVAL_S)

    def _pack_archive(self) -> None:
        if self._archive is None:
            for notice in prepare_push(self._directory).notices:
                log.warning("%s", notice)
        snapshot = pack_roster(self._directory, staged_path := self._archive_path.with_suffix(".next"))
        staged_path.replace(self._archive_path)
        previous, self._archive = self._archive, RosterArchive(self._archive_path, snapshot.manifest)
        for worker in self._workers.values():
            worker.wake()
        revisions = {door.revision or 0 for door in doors.read_doors(self._directory).values()}
        if previous:  # a door may be about to confirm it
            revisions.add(previous.manifest.revision)
        store_access_snapshot(snapshot, revisions)

    def _update_workers(self) -> dict[str, DoorWorker]:
        """Start and stop workers to match the known doors, and return them by host."""
        with self._workers_lock:
            remotes = {
                remote.host: self._adapt_remote(remote) for remote in doors.get_remotes(self._directory)
            }
            retained = {
                host: worker for host, worker in self._workers.items() if worker.remote == remotes.get(host)
            }
            for host in self._workers.keys() - retained.keys():
                self._workers[host].stop()
            self._workers = {
                host: retained.get(host) or DoorWorker(self._directory, remote, lambda: self._archive)
                for host, remote in remotes.items()
            }
            return self._workers
