"""One thread for each door, so that an unreachable door delays no other."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch.roster.door_report import DoorReport
from voxlatch.roster.lockdown import Lockdown, read_lockdown_or_empty
from voxlatch.roster.manifest import Manifest
from voxlatch_trainer.admin.door_status import find_roster_problem
from voxlatch_trainer.admin.doors import record_reports
from voxlatch_trainer.admin.lockdown import send_lockdown
from voxlatch_trainer.admin.push import RETRY_INTERVAL_S, send_archive
from voxlatch_trainer.admin.remote import RemoteDoor

log = logging.getLogger(__name__)

CHECK_INTERVAL_S = 120  # between requests to a door that is current
_POLL_INTERVAL_S = 1


@dataclass(frozen=True, eq=False)
class RosterArchive:
    path: Path  # it may already hold a later revision than `manifest`
    manifest: Manifest


def has_lockdown_state(report: DoorReport | None, lockdown: Lockdown) -> bool:
    """Return whether the door has confirmed every lockdown and release in `lockdown`."""
    return report is not None and report.lockdown | lockdown == report.lockdown


class DoorWorker:
    """Sends `remote` whatever it lacks of the lockdown state and of `get_archive()`, until it confirms."""

    def __init__(
        self, roster_directory: Path, remote: RemoteDoor, get_archive: Callable[[], RosterArchive | None]
    ) -> None:
        self.remote = remote
        self.report: DoorReport | None = None  # the last one that the door sent
        self.error: str | None = None  # of the last attempt
        self._directory, self._get_archive = roster_directory, get_archive
        self._wake_event, self._is_stopped = threading.Event(), False
        self._thread = threading.Thread(target=self._run_loop, name=f"door {remote.host}", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._wake_event.set()

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def send_lockdown_now(self, lockdown: Lockdown, *, release: bool) -> None:
        """Send `lockdown` on a connection of its own, since a push may be in progress."""

        def send_state() -> None:
            with suppress(VoxlatchError):  # `_run_loop` retries, and reports the error
                self._store_report(send_lockdown(self.remote, lockdown, release=release))

        threading.Thread(target=send_state, name=f"lockdown {self.remote.host}", daemon=True).start()

    def _run_loop(self) -> None:
        attempted_state, attempted_s = None, -math.inf
        while not self._is_stopped:
            self._wake_event.clear()
            archive, lockdown = self._get_archive(), read_lockdown_or_empty(self._directory)
            is_behind = self._lacks_roster(archive) or not has_lockdown_state(self.report, lockdown)
            interval_s = RETRY_INTERVAL_S if is_behind or self.error else CHECK_INTERVAL_S
            is_new_state = (archive, lockdown) != attempted_state
            if (is_behind and is_new_state) or time.monotonic() >= attempted_s + interval_s:
                self._try_synchronization(archive, lockdown, is_behind)
                attempted_state, attempted_s = (archive, lockdown), time.monotonic()
            self._wake_event.wait(_POLL_INTERVAL_S)

    def _try_synchronization(
        self, archive: RosterArchive | None, lockdown: Lockdown, is_behind: bool
    ) -> None:
        try:
            if self.report is None or not is_behind:
                self._store_report(self.remote.request_report("report"))
            if not has_lockdown_state(self.report, lockdown):
                self._store_report(send_lockdown(self.remote, lockdown))
            if archive and self._lacks_roster(archive):
                self._store_report(send_archive(self.remote, archive.path))
        except Exception as error:  # the thread must survive, or the door would silently stay behind
            if str(error) != self.error:
                is_expected = isinstance(error, VoxlatchError | OSError)
                log.warning("%s: %s", self.remote.host, error, exc_info=not is_expected)
            self.error = str(error)
        else:
            self.error = None

    def _lacks_roster(self, archive: RosterArchive | None) -> bool:
        return bool(archive and (not self.report or find_roster_problem(self.report, archive.manifest)))

    def _store_report(self, report: DoorReport) -> None:
        self.report = report
        record_reports(self._directory, {self.remote: report}, known_only=True)
