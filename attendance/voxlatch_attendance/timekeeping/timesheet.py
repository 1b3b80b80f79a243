"""One person's workdays and absences over a period, which are the source of every reported total."""

from collections.abc import Iterable
from datetime import date
from functools import cached_property
from statistics import median_low

from voxlatch_attendance.timekeeping.site import FULL_DAY_MS, HOUR_MS, MINUTE_MS
from voxlatch_attendance.timekeeping.workdays import NO_OUT, Anomaly, Workday

ABSENCES = ("illness", "leave")
NO_ABSENCE = "none"  # cancels an absence on some of its days
PARTIAL_ABSENCE = "partial"  # confirms that a day had both work and an absence
ABSENCE_ACTIONS = (*ABSENCES, NO_ABSENCE, PARTIAL_ABSENCE)
WORKED_WHILE_ABSENT = "worked while absent"

_SHORT_BREAK_MS = 30 * MINUTE_MS
_SHORT_VISIT_MS = HOUR_MS  # a shorter presence does not contradict an absence


class Timesheet:
    def __init__(self, name: str, days: Iterable[Workday], last_date: date = date.max) -> None:
        """Collect `days`. An anomaly after `last_date` may have begun earlier, so it is listed there."""
        self.name = name
        self.days: dict[date, Workday] = {}
        self.absences: dict[date, str] = {}
        self._partial_dates: set[date] = set()
        self._anomalies_by_date: dict[date, tuple[Anomaly, ...]] = {}
        for workday in days:
            work_date = min(workday.day, last_date)
            if work_date == workday.day:
                self.days[work_date] = workday
            self._anomalies_by_date[work_date] = (
                self._anomalies_by_date.get(work_date, ()) + workday.anomalies
            )

    def apply_absence(self, action: str, dates: Iterable[date]) -> None:
        """Apply one of ABSENCE_ACTIONS to `dates`, overriding the earlier calls."""
        for work_date in dates:
            if action == PARTIAL_ABSENCE:
                self._partial_dates.add(work_date)
            elif action == NO_ABSENCE:
                self.absences.pop(work_date, None)
            else:
                self.absences[work_date] = action
                self._partial_dates.discard(work_date)

    @property
    def dates(self) -> list[date]:
        return sorted({*self._anomalies_by_date, *self.absences})

    @property
    def hundredth_hours(self) -> int:
        return sum(day.hundredth_hours for day in self.days.values())

    @property
    def dates_with_anomalies(self) -> list[date]:
        return [work_date for work_date in self._anomalies_by_date if self.get_anomalies(work_date)]

    def get_anomalies(self, work_date: date) -> tuple[Anomaly, ...]:
        anomalies = self._anomalies_by_date.get(work_date, ())
        if (
            work_date in self.absences
            and work_date not in self._partial_dates
            and (workday := self.days.get(work_date))
        ):
            presence_ms = (
                workday.last_ms - workday.first_ms if workday.worked_ms is None else workday.worked_ms
            )
            if presence_ms >= _SHORT_VISIT_MS:
                anomalies += (Anomaly(WORKED_WHILE_ABSENT, workday.first_ms, workday.last_ms),)
        return anomalies

    def count_absences(self, kind: str) -> int:
        return list(self.absences.values()).count(kind)

    def get_notes(self, work_date: date) -> list[str]:
        workday, absence = self.days.get(work_date), self.absences.get(work_date)
        notes = {
            *(workday.notes if workday else ()),
            *(anomaly.note for anomaly in self.get_anomalies(work_date)),
        }
        return sorted(notes) + ([absence] if absence else [])

    def estimate_missing_time_ms(self, anomaly: Anomaly) -> int:
        """Return the time for the missed event of `anomaly` that gives the shift its median duration."""
        estimate_ms = anomaly.opposite_end_ms + (
            self._median_duration_ms if anomaly.note == NO_OUT else -self._median_duration_ms
        )
        margin_ms = min(_SHORT_BREAK_MS, (anomaly.latest_ms - anomaly.earliest_ms) // 2)
        return min(max(estimate_ms, anomaly.earliest_ms + margin_ms), anomaly.latest_ms - margin_ms)

    @cached_property
    def _median_duration_ms(self) -> int:
        complete_days = [
            day for day in self.days.values() if day.worked_ms and not (day.anomalies or day.still_in)
        ]
        return median_low([day.last_ms - day.first_ms for day in complete_days] or [FULL_DAY_MS])
