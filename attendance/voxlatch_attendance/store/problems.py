"""The doors' problems, each with its start, end and acknowledgment."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from sqlalchemy import Connection, delete, insert, select, update

from voxlatch.mqtt.schema import HealthMessage
from voxlatch_attendance.messages import Event
from voxlatch_attendance.store.doors import DoorStatus
from voxlatch_attendance.store.roster_versions import RosterVersion, describe_lag
from voxlatch_attendance.store.schema import problems
from voxlatch_attendance.timekeeping.site import CLOCK_TOLERANCE_MS, datetime_to_ms

KINDS_BY_SEVERITY = (
    "broker",
    "forced",
    "held_open",
    "alarm",  # of a kind that this release does not know
    "offline",
    "silent",
    "microphone",
    "nobody_enrolled",
    "behind",
    "lockdown",
    "repeated_failures",
    "roster",
    "journal",
    "loudspeaker",
    "keypad",
    "fault",  # also of an unknown kind
    "events_lost",
    "clock_unset",
    "clock_wrong",
    "throttled",
    "awaited",
)
COMPONENTS = ("microphone", "loudspeaker", "keypad", "roster", "journal")
_LOSS_REASONS = ("journal_overflow", "events_dropped")
_INSTANTANEOUS_KINDS = ("alarm", "repeated_failures", "events_lost")
_LATCHED_KINDS = ("forced", *_INSTANTANEOUS_KINDS)  # a break-in at night must still show in the morning
_TRANSIENT_KINDS = ("throttled", "awaited", "behind")  # these last only seconds, and leave no history
_LAST_WILL_WINDOW_MS = 5000  # a broker that shuts down first sends every door's last will


@dataclass
class Problem:
    """A row of the `problems` table. The fields are its columns, in order."""

    number: int
    door: str
    kind: str
    detail: str
    since_ms: int
    latest_ms: int
    times: int = 1
    ended_ms: int | None = None
    acknowledged_ms: int | None = None

    @property
    def settled(self) -> bool:
        needs_acknowledgment = self.kind in _LATCHED_KINDS and self.acknowledged_ms is None
        return self.ended_ms is not None and not needs_acknowledgment


_PROBLEM_COLUMNS = [column for column in problems.c if column.name != "settled"]


def read_open_problems(connection: Connection) -> list[Problem]:
    """Return the unsettled problems, most severe first, including acknowledged ones that continue."""
    open_problems = [
        Problem(*row) for row in connection.execute(select(*_PROBLEM_COLUMNS).filter_by(settled=False))
    ]
    return sorted(
        open_problems,
        key=lambda problem: (KINDS_BY_SEVERITY.index(problem.kind), bool(problem.ended_ms), problem.since_ms),
    )


def read_past_problems(connection: Connection, limit: int) -> list[Problem]:
    query = (
        select(*_PROBLEM_COLUMNS).filter_by(settled=True).order_by(problems.c.since_ms.desc()).limit(limit)
    )
    return [Problem(*row) for row in connection.execute(query)]


def get_problem(connection: Connection, number: int) -> Problem | None:
    row = connection.execute(select(*_PROBLEM_COLUMNS).filter_by(number=number)).first()
    return Problem(*row) if row else None


def find_health_faults(health: HealthMessage, heard_ms: int) -> dict[str, str | None]:
    """Return the detail of each kind of problem that `health` covers, or None where there is none."""
    flags = {
        "nobody_enrolled": health.people == 0,
        "lockdown": health.lockdown,
        "throttled": health.throttled,
        "clock_unset": not health.clock_trusted,
        "clock_wrong": health.clock_trusted
        and abs(datetime_to_ms(health.time) - heard_ms) > CLOCK_TOLERANCE_MS,
    }
    component_faults = {
        component: None if getattr(health, component) == "ok" else getattr(health, component)
        for component in COMPONENTS
    }
    return component_faults | {kind: "" if raised else None for kind, raised in flags.items()}


class ProblemTracker:
    """Opens and closes problems from incoming messages. It writes through `connection`."""

    def __init__(self, connection: Connection, now_ms: int) -> None:
        self._connection, self._now_ms = connection, now_ms

    def handle_event(self, event: Event, health: HealthMessage | None, heard_ms: int) -> None:
        """Apply `event`. `health` is the door's last heartbeat, which is newer than a delayed event."""
        time_ms = self._get_effective_time_ms(event, self._now_ms)
        kind, detail = _classify_event(event)
        if event.event_type == "recovered" or (kind, event.reason) == ("lockdown", "ended"):
            self._end_if_older(event.door, kind, time_ms, detail if kind == "fault" else None)
            if kind == "held_open":
                self._end_if_older(event.door, "forced", time_ms)
            return
        self._begin_problem(
            event.door,
            kind,
            detail,
            time_ms,
            is_recurrence=event.event_type == "alarm" or kind in _INSTANTANEOUS_KINDS,
        )
        if kind in _INSTANTANEOUS_KINDS:
            self._end_problem(event.door, kind, time_ms)
        elif health and (heartbeat_ms := self._get_effective_time_ms(health, heard_ms)) > time_ms:
            self._end_contact_alarms(health, heartbeat_ms)

    def handle_heartbeat(self, health: HealthMessage, heard_ms: int) -> None:
        time_ms = self._get_effective_time_ms(health, heard_ms)
        self._end_contact_alarms(health, time_ms)
        for kind, detail in find_health_faults(health, heard_ms).items():
            self._set_problem_state(health.door, kind, detail, heard_ms)

    def handle_availability(self, door: str, online: bool, heard_ms: int | None) -> None:
        """Apply `online`. An outage dates from the last heartbeat, `heard_ms`, which may arrive later."""
        self._set_problem_state(door, "offline", None if online else "", self._now_ms)
        if not online and heard_ms:
            self._set_since(self._open_problems[door, "offline"], heard_ms)

    def retire_door(self, door: str) -> None:
        for kind in KINDS_BY_SEVERITY:
            self._end_problem(door, kind, self._now_ms)

    def review_doors(self, doors: Sequence[DoorStatus], current: RosterVersion | None = None) -> None:
        """Detect the problems that no message reports. Call it only while the broker is stable.

        `current` is the version of the workstation's roster, if that is known.
        """
        versions: list[HealthMessage | RosterVersion] = [current] if current else []
        versions += [door.health for door in doors if door.health]
        for door in doors:
            offline = door.online is False
            self.handle_availability(door.name, not offline, door.heard_ms)
            if door.is_heartbeat_overdue(self._now_ms) and not offline:
                self._begin_problem(door.name, "silent", "", door.heard_ms)
            else:
                self._end_problem(door.name, "silent", self._now_ms)
            self._set_problem_state(
                door.name, "awaited", f"{door.pending_count:,}" if door.pending_count else None, self._now_ms
            )
            lag = describe_lag(door.health, versions) if door.health else None
            self._set_problem_state(door.name, "behind", lag, self._now_ms)

    def handle_broker_status(self, error_message: str | None) -> None:
        if error_message and ("", "broker") not in self._open_problems:
            for problem in list(self._open_problems.values()):
                if problem.kind == "offline" and self._now_ms - problem.latest_ms < _LAST_WILL_WINDOW_MS:
                    self._delete_problem(problem)
        self._set_problem_state("", "broker", error_message, self._now_ms)

    def acknowledge_problem(self, number: int, times: int) -> None:
        """Acknowledge the problem `number`, unless it has occurred more than the displayed `times`."""
        for problem in list(self._open_problems.values()):
            if problem.number == number and problem.times <= times and problem.acknowledged_ms is None:
                problem.acknowledged_ms = self._now_ms
                if problem.kind == "fault":  # no heartbeat reports its end
                    problem.ended_ms = self._now_ms
                self._save_problem(problem)

    def undo_acknowledgment(self, number: int) -> None:
        """Reopen the problem `number`, and merge any newer problem of the same door and kind into it."""
        problem = get_problem(self._connection, number)
        if problem is None or problem.acknowledged_ms is None:
            return
        if problem.kind == "fault" and problem.ended_ms == problem.acknowledged_ms:
            problem.ended_ms = None
        problem.acknowledged_ms = None
        newer = self._open_problems.get((problem.door, problem.kind))
        if newer and newer.number != number and not problem.settled:
            self._delete_problem(newer)
            problem.times += newer.times
            problem.latest_ms, problem.ended_ms = newer.latest_ms, newer.ended_ms
        self._save_problem(problem)

    @cached_property
    def _open_problems(self) -> dict[tuple[str, str], Problem]:
        return {(problem.door, problem.kind): problem for problem in read_open_problems(self._connection)}

    def _get_effective_time_ms(self, message: Event | HealthMessage, received_ms: int) -> int:
        return min(datetime_to_ms(message.time), received_ms) if message.clock_trusted else received_ms

    def _end_contact_alarms(self, health: HealthMessage, time_ms: int) -> None:
        if health.contact == "closed":
            for kind in ("forced", "held_open"):
                self._end_if_older(health.door, kind, time_ms)

    def _set_problem_state(self, door: str, kind: str, detail: str | None, time_ms: int) -> None:
        """Open the problem with `detail`, or close it if `detail` is None."""
        if detail is None:
            self._end_problem(door, kind, time_ms)
        else:
            self._begin_problem(door, kind, detail, time_ms)

    def _begin_problem(
        self, door: str, kind: str, detail: str, time_ms: int, *, is_recurrence: bool = False
    ) -> None:
        """Open a problem. With `is_recurrence`, an open one is counted again and unacknowledged."""
        problem = self._open_problems.get((door, kind))
        if problem is None:
            fields = {"since_ms": time_ms, "latest_ms": time_ms, "times": 1, "settled": False}
            query = insert(problems).values(door=door, kind=kind, detail=detail, **fields)
            self._open_problems[door, kind] = Problem(
                *self._connection.execute(query.returning(*_PROBLEM_COLUMNS)).one()
            )
        elif is_recurrence or detail != problem.detail or time_ms < problem.since_ms:
            problem.detail, problem.since_ms = detail, min(problem.since_ms, time_ms)
            if is_recurrence:
                problem.times, problem.acknowledged_ms = problem.times + 1, None
            if is_recurrence and time_ms >= problem.latest_ms:
                problem.latest_ms, problem.ended_ms = time_ms, None
            self._save_problem(problem)

    def _end_if_older(self, door: str, kind: str, time_ms: int, detail: str | None = None) -> None:
        problem = self._open_problems.get((door, kind))
        if problem is None or detail not in (None, problem.detail):
            return
        if problem.latest_ms <= time_ms:
            self._end_problem(door, kind, time_ms)
        # A late event of an earlier occurrence moved it.
        elif problem.times == 1 and problem.since_ms <= time_ms:
            self._set_since(problem, problem.latest_ms)

    def _set_since(self, problem: Problem, since_ms: int) -> None:
        if problem.since_ms != since_ms:
            problem.since_ms = since_ms
            self._save_problem(problem)

    def _end_problem(self, door: str, kind: str, time_ms: int) -> None:
        problem = self._open_problems.get((door, kind))
        if problem and kind in _TRANSIENT_KINDS:
            self._delete_problem(problem)
        elif problem and problem.ended_ms is None:
            problem.ended_ms = max(time_ms, problem.latest_ms)
            self._save_problem(problem)

    def _save_problem(self, problem: Problem) -> None:
        query = update(problems).filter_by(number=problem.number)
        self._connection.execute(query.values(**asdict(problem), settled=problem.settled))
        if problem.settled and self._open_problems.get((problem.door, problem.kind)) is problem:
            del self._open_problems[problem.door, problem.kind]

    def _delete_problem(self, problem: Problem) -> None:
        self._connection.execute(delete(problems).filter_by(number=problem.number))
        del self._open_problems[problem.door, problem.kind]


def _classify_event(event: Event) -> tuple[str, str]:
    """Return the kind and the detail of the problem that `event` concerns."""
    reason = event.reason or ""
    if event.event_type == "lockdown":
        return "lockdown", ""
    if event.event_type == "lost" or reason in _LOSS_REASONS:
        return "events_lost", ""
    if reason in ("forced", "held_open", "repeated_failures", *COMPONENTS):
        return reason, event.state or ""
    return "alarm" if event.event_type == "alarm" else "fault", reason
