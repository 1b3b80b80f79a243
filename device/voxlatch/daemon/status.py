"""`voxlatchd status`: the door's health, the speakers who often retry, and the latest denials."""

import sqlite3
from dataclasses import asdict
from datetime import datetime
from typing import Any

from voxlatch.daemon import control, journal
from voxlatch.daemon.failover_journal import JOURNAL_FILE
from voxlatch.daemon.retry_statistics import find_frequent_retries
from voxlatch.door.reasons import explain_denial
from voxlatch.errors import VoxlatchError
from voxlatch.roster.manifest import read_manifest
from voxlatch.settings import Settings

_MAX_DENIALS = 10
_MAX_ATTEMPTS = 20_000  # the latest attempts, from which the retry statistics are computed
_BOOLEAN_LABELS = {"True": "yes", "False": "no"}
_DISPLAYED_KEYS = (
    "lock",
    "contact",
    "lockdown",
    "throttled",
    "microphone",
    "loudspeaker",
    "keypad",
    "journal",
    "broker",
    "roster",
    "roster_revision",
    "people",
    "undelivered",
    "clock_trusted",
)


def collect_status(settings: Settings) -> dict[str, Any]:
    """Return the object that `status --json` prints. `refusals` is None if the journal is unreadable."""
    health = control.send_request(settings.state, "status")
    try:
        denials = journal.read_latest_events(settings.state / JOURNAL_FILE, ["denied"], _MAX_DENIALS)
        attempts = journal.read_latest_events(
            settings.state / JOURNAL_FILE, ["granted", "identified", "denied"], _MAX_ATTEMPTS
        )
    except sqlite3.Error:
        denials, attempts = None, []
    enrolled_names = _read_enrolled_names(settings)
    return {
        "door": settings.name,
        "running": health is not None,
        **(health or {}),
        "struggling": [
            asdict(statistics)
            for statistics in find_frequent_retries(attempts)
            if statistics.name in enrolled_names
        ],
        "refusals": denials,
    }


def _read_enrolled_names(settings: Settings) -> set[str]:
    """Return the names in the roster. The journal also names people who have been removed since."""
    try:
        return {person.name for person in read_manifest(settings.roster).people}
    except VoxlatchError:
        return set()


def format_status(status: dict[str, Any], settings: Settings) -> str:
    """Return the result of `collect_status` as text, with times in the door's time zone."""
    lines = [f"{status['door']}: {'running' if status['running'] else 'not running'}"]
    if status["running"]:
        lines += [
            f"  {key.replace('_', ' '):16} {_BOOLEAN_LABELS.get(str(value), value)}"
            for key in _DISPLAYED_KEYS
            if (value := status.get(key)) is not None
        ]
    if status["refusals"] is None:
        return "\n".join([*lines, f"No journal can be read in {settings.state}."])
    lines += ["Members who often need several tries:"] if status["struggling"] else []
    for retries in status["struggling"]:
        lines += [
            f"  {retries['name']}: {retries['hard_visits']} of the last {retries['visits']} "
            f"visits were hard; {retries['tries']} tries, let in by voice {retries['entries']}, "
            f"refused {retries['refusals']}",
            f"    To do: {retries['advice']}",
        ]
    lines.append("Last refusals:" if status["refusals"] else "No refusals.")
    for event in status["refusals"]:
        local_time = datetime.fromisoformat(event["time"]).astimezone(settings.zone)
        speaker = event["speaker"] or (f"like {event['resembles']}" if "resembles" in event else "unknown")
        denial = explain_denial(event["reason"], noisy=event.get("noisy", False))
        explanation = "; ".join(filter(None, [denial.description, denial.advice]))
        lines.append(f"  {local_time:%Y-%m-%d %H:%M:%S}  {speaker}  {event['reason']}: {explanation}")
    return "\n".join(lines)
