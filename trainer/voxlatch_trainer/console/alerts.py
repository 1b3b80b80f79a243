"""Sends alerts about forced, offline and out-of-date doors through Apprise. They name no person."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from voxlatch.errors import VoxlatchError
from voxlatch_attendance.store.database import Database
from voxlatch_attendance.store.problems import read_open_problems
from voxlatch_trainer.console.store import settings
from voxlatch_trainer.console.synchronizer import DoorSynchronizer

if TYPE_CHECKING:
    from apprise import Apprise

log = logging.getLogger(__name__)

# Mail and webhooks only. Some of Apprise's other services can read files or use devices on this machine.
SCHEMES = ("mailto", "mailtos", "json", "jsons", "form", "forms", "ntfy", "ntfys")
GRACE_PERIOD_S = 60  # a restart or a push in progress raises no alert
RETRY_INTERVAL_S = 60


class Alert(NamedTuple):
    key: str  # the same for as long as its cause lasts
    title: str
    body: str
    is_urgent: bool = False  # it has no grace period


def describe_target(url: str) -> str:
    """Return `url` without its secrets, which may be in its path or query. Raise if it is not usable."""
    _load_notifier(url)
    scheme, _, remainder = url.partition("://")
    try:
        host = urlsplit(f"//{remainder.partition('?')[0].rpartition('@')[2]}").hostname
    except ValueError:
        host = None
    return f"{scheme}://{host if host and '.' in host else '…'}"


def send_alert(url: str, title: str, body: str) -> bool:
    """Return whether the message was delivered to `url`."""
    return bool(_load_notifier(url).notify(body=body, title=title, notify_type="warning"))


def _load_notifier(url: str) -> "Apprise":
    from apprise import Apprise, AppriseAsset  # slow to import, and alerts are off by default

    # Without these URLs, no message links to an image on the internet.
    notifier = Apprise(asset=AppriseAsset(app_id="voxlatch", image_url_mask="", image_url_logo=""))
    is_allowed = url.partition("://")[0].lower() in SCHEMES and url.count("://") == 1
    if not (is_allowed and notifier.add(url)):
        raise VoxlatchError(f"this is not a usable address; it starts with one of {', '.join(SCHEMES)}")
    return notifier


class AlertMonitor:
    """Sends each alert once to each target, and again only after its cause has ended and recurred."""

    def __init__(self, roster_directory: Path, database: Database, synchronizer: DoorSynchronizer) -> None:
        self._directory, self._database, self._synchronizer = roster_directory, database, synchronizer
        self._first_seen_s: dict[str, float] = {}
        self.retry_times_s: dict[int, float] = {}  # by the id of each target whose last delivery failed

    def send_due_alerts(self) -> None:
        if not (targets := settings.read_alert_targets(self._directory)):
            return
        alerts, now_s = {alert.key: alert for alert in self._find_alerts()}, time.monotonic()
        self._first_seen_s = {key: self._first_seen_s.get(key, now_s) for key in alerts}
        stored = settings.read_sent_alerts(self._directory)
        sent = {(target_id, key) for target_id, key in stored if key in alerts}
        for target in targets:
            for alert in alerts.values():
                is_due = alert.is_urgent or now_s >= self._first_seen_s[alert.key] + GRACE_PERIOD_S
                if (
                    not is_due
                    or (target.id, alert.key) in sent
                    or now_s < self.retry_times_s.get(target.id, 0)
                ):
                    continue
                if send_alert(target.url, alert.title, alert.body):
                    sent.add((target.id, alert.key))
                    self.retry_times_s.pop(target.id, None)
                else:
                    log.warning("an alert was not delivered to %s, and will be retried", target.label)
                    self.retry_times_s[target.id] = now_s + RETRY_INTERVAL_S
        if sent != stored:
            settings.write_sent_alerts(self._directory, sent)

    def _find_alerts(self) -> Iterator[Alert]:
        with self._database.connect() as connection:
            problems = read_open_problems(connection)
        for problem in problems:
            if problem.kind == "forced":
                key = f"forced {problem.number} {problem.times}"
                yield Alert(
                    key, f"Door {problem.door} was forced open", "It opened while it was locked.", True
                )
            elif problem.kind in ("offline", "silent"):
                yield _build_offline_alert(problem.door)
            elif problem.kind == "behind":
                yield _build_outdated_alert(problem.door)
            elif problem.kind == "broker":
                yield Alert("broker", "The broker is unreachable", "A forced door would go unnoticed.")
        for door in self._synchronizer.list_doors():
            is_stopped = door.report is not None and not door.report.running
            if is_stopped or (door.error and (door.is_current or door.report is None)):
                yield _build_offline_alert(door.name)
            if not (door.is_current and door.has_lockdown_state):
                yield _build_outdated_alert(door.name)


def _build_offline_alert(door_name: str) -> Alert:
    return Alert(f"offline {door_name}", f"Door {door_name} is offline", "Check its power and its network.")


def _build_outdated_alert(door_name: str) -> Alert:
    body = "It has not confirmed the latest changes, and may admit someone who is blocked."
    return Alert(f"outdated {door_name}", f"Door {door_name} is out of date", body)
