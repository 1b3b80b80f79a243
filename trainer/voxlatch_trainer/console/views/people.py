"""The list of people, and the forms for a new hire and for a visitor."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from flask import Blueprint, flash, render_template, request
from flask.typing import ResponseReturnValue

from voxlatch.errors import VoxlatchError
from voxlatch.roster.dates import get_end_time, get_start_time
from voxlatch.roster.diff import describe_access
from voxlatch.roster.manifest import MAX_PEOPLE, Person
from voxlatch.roster.names import get_name_key
from voxlatch.roster.rules import ANY, Entry, Group, Rules, to_list
from voxlatch.roster.tombstones import find_tombstones
from voxlatch_attendance.names import fold_text
from voxlatch_attendance.store.database import DatabaseError
from voxlatch_attendance.store.event_queries import find_frequently_denied
from voxlatch_attendance.web.context import get_requested_number, open_reports
from voxlatch_trainer.admin import permissions
from voxlatch_trainer.admin.access import get_local_time
from voxlatch_trainer.console.services import get_roster_directory
from voxlatch_trainer.console.store.enrollments import Enrollment, list_enrollments
from voxlatch_trainer.console.views import forms

PEOPLE_PER_PAGE = 50
EXPIRY_WARNING = timedelta(days=14)

blueprint = Blueprint("people", __name__, url_prefix="/manage")


@dataclass(frozen=True)
class PersonRow:
    member_id: str
    person: Person
    rules: Rules
    entry: Entry | None
    enrollment: Enrollment | None
    denial_count: int  # 0 unless they are often refused
    now: datetime

    @property
    def is_blocked(self) -> bool:
        return self.entry is None or self.entry.disabled

    @property
    def has_expired(self) -> bool:
        return forms.has_expired(self.entry, self.now)

    @property
    def expires_soon(self) -> bool:
        return not (self.is_blocked or self.has_expired) and forms.has_expired(
            self.entry, self.now + EXPIRY_WARNING
        )

    @property
    def starts_later(self) -> bool:
        return bool(self.entry and self.entry.valid_from and get_start_time(self.entry.valid_from) > self.now)

    @property
    def has_credential(self) -> bool:
        return bool(self.person.voice or self.person.pin or self.person.card)

    @property
    def awaits_confirmation(self) -> bool:
        return bool(self.enrollment and self.enrollment.state == "submitted")

    @property
    def permits(self) -> list[tuple[str, str]]:
        """The name of each group, or "" for the person's own rule, with its doors and hours."""
        if self.entry is None:
            return []
        if self.entry.groups is None:
            return [("", describe_access(Group(self.entry.doors or [], self.entry.hours or [])))]
        keys = set(map(get_name_key, to_list(self.entry.groups)))
        return [
            (name, describe_access(group))
            for name, group in self.rules.groups.items()
            if get_name_key(name) in keys
        ]

    def matches_search(self, folded_text: str) -> bool:
        permits = self.rules.permits.get(self.rules.key(self.person.name), ())
        texts = [self.person.name, *to_list(self.entry.groups if self.entry else None)]
        return any(folded_text in fold_text(text) for text in texts) or any(
            folded_text in (permit.doors or ()) for permit in permits
        )


FILTERS: dict[str, tuple[str, Callable[[PersonRow], bool]]] = {
    "all": ("Everyone", lambda row: True),
    "confirm": ("To confirm", lambda row: row.awaits_confirmation),
    "expiring": ("Expiring soon", lambda row: row.expires_soon),
    "refused": ("Often refused", lambda row: row.denial_count > 0),
    "unenrolled": ("Not enrolled", lambda row: not row.has_credential),
    "visitors": ("Visitors", lambda row: bool(row.entry and row.entry.visitor)),
    "blocked": ("Blocked or expired", lambda row: row.is_blocked or row.has_expired),
}


def build_rows(member_id: str | None = None) -> list[PersonRow]:
    """Return the row of every person, or only that of `member_id`."""
    snapshot, now = forms.get_snapshot(), get_local_time()
    people = {member_id: forms.get_member(member_id)} if member_id else snapshot.people
    only_person = get_name_key(people[member_id].name) if member_id else None
    enrollments, denial_counts = list_enrollments(get_roster_directory()), {}
    with suppress(DatabaseError), open_reports() as reports:  # blocking someone must not need attendance
        summaries = find_frequently_denied(reports, MAX_PEOPLE, only_person)
        denial_counts = {get_name_key(summary.name): summary.denial_count for summary in summaries}
    return [
        PersonRow(
            row_id,
            person,
            snapshot.rules,
            snapshot.rules.get_entry(person.name),
            enrollments.get(row_id),
            denial_counts.get(get_name_key(person.name), 0),
            now,
        )
        for row_id, person in people.items()
    ]


@blueprint.get("/people")
def list_people() -> str:
    rows, search = build_rows(), request.args.get("search", "").strip()[:200]
    selected = request.args.get("show", "all")
    selected, folded_search = selected if selected in FILTERS else "all", fold_text(search)
    found_rows = [row for row in rows if not search or row.matches_search(folded_search)]
    listed_rows = list(filter(FILTERS[selected][1], found_rows))
    if selected == "expiring":
        listed_rows.sort(key=lambda row: get_end_time(row.entry.valid_until if row.entry else row.now))
    start = min(get_requested_number("start") or 0, len(listed_rows))
    return render_template(
        "people.html",
        rows=listed_rows[start : start + PEOPLE_PER_PAGE],
        filters={
            key: (label, sum(map(predicate, found_rows))) for key, (label, predicate) in FILTERS.items()
        },
        has_people=bool(rows),
        search=search,
        selected=selected,
        start=start,
        step=PEOPLE_PER_PAGE,
        total=len(listed_rows),
    )


@blueprint.get("/people/new")
def show_new_person() -> str:
    snapshot = forms.get_snapshot()
    newcomer_keys = set(map(get_name_key, to_list(snapshot.tables.get("newcomers", {}).get("groups"))))
    fields = forms.build_rule_fields(None) | {
        "mode": "groups" if snapshot.rules.groups else "own",
        "groups": [name for name in snapshot.rules.groups if get_name_key(name) in newcomer_keys],
        "doors": [] if (door_names := forms.list_door_names(snapshot)) else [ANY],
    }
    return render_template(
        "new_person.html", fields=fields, groups=snapshot.rules.groups, door_names=door_names
    )


@blueprint.post("/people/new")
@forms.redisplay_on_error(show_new_person)
def add_person() -> ResponseReturnValue:
    edit = permissions.AccessEdit(
        **forms.read_access_lists(),
        valid_from=forms.read_limit("valid_from"),
        valid_until=forms.read_limit("valid_until"),
        when_closed="when_closed" in request.form,
    )
    name = permissions.add_person(get_roster_directory(), request.form["name"], edit).name
    snapshot = forms.get_snapshot()
    if find_tombstones(snapshot.manifest, name):
        flash("Someone of this name was forgotten earlier.", "warn")
    message = f"{name} is added. No door opens for them until they have a voice, a PIN or a card."
    return forms.redirect_with_message(
        message, "member.show_member", member_id=snapshot.history.members[name]
    )


@blueprint.get("/visitor")
def show_visitor_form() -> str:
    door_names = forms.list_door_names(forms.get_snapshot())
    fields = forms.build_rule_fields(None) | forms.build_limit_fields("valid_until", get_local_time().date())
    fields["doors"] = door_names if len(door_names) == 1 else [] if door_names else [ANY]
    return render_template("visitor.html", fields=fields, door_names=door_names)


@blueprint.post("/visitor")
@forms.redisplay_on_error(show_visitor_form)
def add_visitor() -> ResponseReturnValue:
    name, (doors, hours) = request.form["name"], forms.read_doors_and_hours()
    if (entry := forms.get_snapshot().rules.get_entry(name)) and entry.disabled:
        raise VoxlatchError(f"{name} is blocked; unblock them under People first")
    change = permissions.admit_visitor(
        get_roster_directory(),
        name,
        forms.read_limit("valid_until"),
        valid_from=forms.read_limit("valid_from"),
        doors=doors.replacement or (),
        hours=hours.replacement or (),
        when_closed="when_closed" in request.form,
    )
    return render_pass(forms.get_snapshot().history.members[change.access.name], change.new_pin)


def render_pass(member_id: str, pin: str | None) -> str:
    """Show `pin` in the response to the form itself, so that it is in no cookie, URL or cache."""
    return render_template("pass.html", row=build_rows(member_id)[0], pin=pin)
