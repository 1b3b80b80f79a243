"""Human-readable descriptions of access rules, and of the differences between two roster snapshots."""

from collections.abc import Iterator
from datetime import date, datetime

from voxlatch.roster.dates import (
    DateRange,
    format_date_or_datetime,
    get_end_time,
    get_start_time,
    subtract_date_ranges,
)
from voxlatch.roster.history import get_non_voice_fields, is_adoption
from voxlatch.roster.manifest import Person
from voxlatch.roster.rules import ANY, Entry, Group, Rules, to_list
from voxlatch.roster.schedule import DAY_MINUTES
from voxlatch.roster.snapshot import RosterSnapshot

_WEEK_MINUTES = 7 * DAY_MINUTES
_WHOLE_WEEK_MASK = (1 << _WEEK_MINUTES) - 1


def describe_access(rule: Entry | Group | None) -> str:
    if rule is None:
        return "no access"
    if isinstance(rule, Entry) and rule.groups is not None:
        phrases = [f"in {', '.join(to_list(rule.groups)) or 'no group'}"]
    else:
        doors, hours = ", ".join(to_list(rule.doors)), "; ".join(to_list(rule.hours))
        phrases = [
            {ANY: "any door", "": "no door"}.get(doors, doors),
            {ANY: "any time", "": "never"}.get(hours, hours),
        ]
    phrases += ["also on closed days"] * rule.when_closed
    if isinstance(rule, Group):
        return ", ".join(phrases)
    limits = [("from", rule.valid_from), ("until", rule.valid_until)]
    phrases += [f"{label} {format_date_or_datetime(limit)}" for label, limit in limits if limit]
    return "disabled" if rule.disabled else ", ".join(["visitor"] * rule.visitor + phrases)


def describe_changes(before: RosterSnapshot | None, after: RosterSnapshot) -> list[str]:
    """Return one line for each change from `before`, which is None for a first push, to `after`."""
    added_by_access: dict[str, list[str]] = {}
    for member_id, person in after.people.items():
        if not before or member_id not in before.people:
            added_by_access.setdefault(describe_access(after.rules.get_entry(person.name)), []).append(
                person.name
            )
    lines = [f"adds {', '.join(names)}: {access}" for access, names in added_by_access.items()]
    if not before:
        return lines
    if removed := _find_exclusive_people(before, after):
        lines.insert(0, f"removes {', '.join(removed.values())}")
    for old, new in _pair_people(before, after):
        lines += [f"{new.name}: {change}" for change in describe_person_changes(before, old, after, new)]
    lines += describe_roster_changes(before, after)
    if widened_names := [
        new.name for old, new in _pair_people(before, after) if widens_access(before, old, after, new)
    ]:
        lines.append(f"widens the access of {', '.join(widened_names)}")
    return lines


def describe_regressions(current: RosterSnapshot, stale: RosterSnapshot) -> list[str]:
    """Describe what replacing `current` with `stale`, which lacks some of its changes, would revert."""
    known_changes = set(current.history.changes)
    join_changes = {member_id: stale.history.parts[member_id]["member"][0] for member_id in stale.people}
    pairs = list(_pair_people(current, stale))
    names_by_effect = {
        "bring back": [
            name
            for member_id, name in _find_exclusive_people(stale, current).items()
            if join_changes[member_id] in known_changes or is_adoption(join_changes[member_id])
        ],
        "widen the access of": [new.name for old, new in pairs if widens_access(current, old, stale, new)],
        "change the voice of": [new.name for old, new in pairs if old.voice != new.voice],
        "remove": list(_find_exclusive_people(current, stale).values()),
        "open on": list(map(str, _find_reopened_days(current.rules, stale.rules))),
    }
    if current.manifest.background != stale.manifest.background:
        names_by_effect["change the voice of"] = ["everyone"]
    if stale.manifest.stranger_rate > current.manifest.stranger_rate:
        names_by_effect["raise the stranger rate to"] = [f"{stale.manifest.stranger_rate:g}"]
    return [f"{effect} {', '.join(names)}" for effect, names in names_by_effect.items() if names]


def _find_exclusive_people(snapshot: RosterSnapshot, other: RosterSnapshot) -> dict[str, str]:
    """Return the names of the people in `snapshot` but not in `other`, by member id."""
    return {
        member_id: person.name
        for member_id, person in snapshot.people.items()
        if member_id not in other.people
    }


def _pair_people(before: RosterSnapshot, after: RosterSnapshot) -> Iterator[tuple[Person, Person]]:
    return (
        (before.people[member_id], new)
        for member_id, new in after.people.items()
        if member_id in before.people
    )


def describe_person_changes(
    before: RosterSnapshot, old: Person, after: RosterSnapshot, new: Person
) -> Iterator[str]:
    if old.name != new.name:
        yield f"was called {old.name}"
    if old.voice != new.voice and before.manifest.background == after.manifest.background:
        yield "voice changed"
    if old.adaptation_id != new.adaptation_id:
        yield "adapted models are erased"
    old_fields, new_fields = get_non_voice_fields(old), get_non_voice_fields(new)
    for field in sorted((old_fields.keys() | new_fields.keys()) - {"name", "lessons", "former_names"}):
        if old_fields.get(field) != new_fields.get(field):
            verb = "removed" if field not in new_fields else "changed" if field in old_fields else "added"
            yield f"{field} {verb}"
    old_access = describe_access(before.rules.get_entry(old.name))
    new_access = describe_access(after.rules.get_entry(new.name))
    if old_access != new_access:
        yield f"{new_access} (was {old_access})"


def describe_roster_changes(before: RosterSnapshot, after: RosterSnapshot) -> Iterator[str]:
    old, new = before.rules, after.rules
    for name in {**old.groups, **new.groups}:
        old_access, new_access = (
            describe_access(rules.groups[name]) if name in rules.groups else "undefined"
            for rules in (old, new)
        )
        if old_access != new_access:
            yield f"group {name}: {new_access} (was {old_access})"
    for verb, days in [("closes", _find_reopened_days(new, old)), ("opens", _find_reopened_days(old, new))]:
        if days:
            yield f"{verb} on {', '.join(map(str, days))}"
    if before.manifest.stranger_rate != after.manifest.stranger_rate:
        yield f"stranger rate {after.manifest.stranger_rate:g} (was {before.manifest.stranger_rate:g})"
    if before.manifest.background != after.manifest.background:
        yield "every voice is rebuilt on another model"


def _find_reopened_days(before: Rules, after: Rules) -> list[DateRange]:
    """Return the days that are closed in `before` and not in `after`."""
    return [rest for days in before.closed for rest in subtract_date_ranges(days, after.closed)]


def widens_access(
    before: RosterSnapshot, old: Person, after: RosterSnapshot, new: Person, door_name: str | None = None
) -> bool:
    """Return whether the person gains a door, a minute of the week, a day, or a PIN or card.

    With `door_name`, the hours of other doors are ignored.
    """
    old_entry, new_entry = before.rules.get_entry(old.name), after.rules.get_entry(new.name)
    if new_entry is None or new_entry.disabled:
        return False
    if new.pin not in (None, old.pin) or new.card not in (None, old.card):
        return True
    if (
        old_entry is None
        or old_entry.disabled
        or _get_valid_from(new_entry) < _get_valid_from(old_entry)
        or _get_valid_until(new_entry) > _get_valid_until(old_entry)
    ):
        return True
    permits = (
        *before.rules.permits[before.rules.key(old.name)],
        *after.rules.permits[after.rules.key(new.name)],
    )
    doors = {"", *(door for permit in permits for door in permit.doors or ())}  # "" is any unnamed door
    return any(
        _compute_week_mask(after.rules, new.name, door, is_closed_day)
        & ~_compute_week_mask(before.rules, old.name, door, is_closed_day)
        for door in ([door_name] if door_name else doors)
        for is_closed_day in (False, True)
    )


def _get_valid_from(entry: Entry) -> datetime:
    return get_start_time(entry.valid_from or date.min)


def _get_valid_until(entry: Entry) -> datetime:
    return get_end_time(entry.valid_until or date.max)


def _compute_week_mask(rules: Rules, name: str, door: str, is_closed_day: bool) -> int:
    """Return a bit mask of the minutes of the week in which `name` may use `door`."""
    minute_mask = 0
    for permit in rules.get_permits(name, door):
        if is_closed_day and not permit.when_closed:
            continue
        if permit.hours is None:
            return _WHOLE_WEEK_MASK
        for span in permit.hours:
            for day in span.days:
                minute_mask |= ((1 << span.length_min) - 1) << (day * DAY_MINUTES + span.start_min)
    return (minute_mask | minute_mask >> _WEEK_MINUTES) & _WHOLE_WEEK_MASK  # Sunday night wraps to Monday
