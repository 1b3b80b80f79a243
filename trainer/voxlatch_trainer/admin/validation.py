"""Checks on newly typed rules. Rules that are already stored are never subject to them."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta

from voxlatch.errors import VoxlatchError
from voxlatch.roster.dates import format_date_or_datetime, get_end_time, get_start_time
from voxlatch.roster.history import ROSTER_OWNER, RuleTables, compute_digests, extract_parts, get_stamps
from voxlatch.roster.manifest import RULES_FILE, Manifest
from voxlatch.roster.rules import ANY, Rules, is_near_miss, to_list
from voxlatch.roster.schedule import check_unambiguous_span

_MAX_SEARCH_DAYS = 400  # a longer period of validity is accepted without finding an allowed time


def find_misspelled_doors(doors: Iterable[str], known_names: Collection[str]) -> Iterator[str]:
    """Yield a message for each of `doors` that is not in `known_names`, but one letter away from one."""
    for door in sorted({door.strip().lower() for door in doors} - {ANY, *known_names}):
        if similar_names := [name for name in sorted(known_names) if is_near_miss(door, name)]:
            yield (
                f"there is no door {door!r}; write {similar_names[0]!r}, or add the new door {door!r} first"
            )


def check_manual_edits(stored: Manifest, tables: RuleTables, edited_tables: RuleTables) -> None:
    """Reject ambiguous hours typed into `tables` since `stored` that are still in `edited_tables`."""
    if not stored.history:
        return
    stamps = get_stamps(stored.history)
    before, after = (
        extract_parts(stored, stored.history.members, version) for version in (tables, edited_tables)
    )
    for (owner, kind), digest in compute_digests(before).items():
        value, is_group = before[owner, kind], owner == ROSTER_OWNER and kind.startswith("group ")
        is_new = stamps.get((owner, kind), ("", ""))[1] != digest and after.get((owner, kind)) == value
        if is_new and (is_group or kind == "access"):
            name, table = value if is_group else (before[owner, "name"], value)
            try:
                for span in to_list(table.get("hours")):
                    check_unambiguous_span(span)
            except VoxlatchError as error:
                raise VoxlatchError(f"{RULES_FILE}, {name!r}: {error}") from None


def check_usable(rules: Rules, name: str, now: datetime) -> None:
    """Reject dates and hours that admit `name` at no time after `now`, which is naive."""
    entry = rules.get_entry(name)
    permits = [permit for permit in rules.permits.get(rules.key(name), ()) if permit.doors != frozenset()]
    if not (entry and entry.valid_until and permits) or entry.disabled:
        return
    start, end = max(now, get_start_time(entry.valid_from or now)), get_end_time(entry.valid_until)
    if not timedelta() < end - start < timedelta(_MAX_SEARCH_DAYS):
        return
    # Access can only begin at `start`, at midnight after a closed day, or at the start of a span.
    offsets_min = {0, *(span.start_min for permit in permits for span in permit.hours or ())}
    times = [
        get_start_time(start.date()) + timedelta(day, minutes=offset_min)
        for day in range((end.date() - start.date()).days + 1)
        for offset_min in offsets_min
    ]
    denial_reasons = {
        rules.find_denial_reason(name, door, max(time, start), clock_trusted=True)
        for door in {min(permit.doors or [ANY]) for permit in permits}
        for time in times
    }
    if None not in denial_reasons:
        cause = (
            "on a closed day or outside their hours" if "closed" in denial_reasons else "outside their hours"
        )
        raise VoxlatchError(
            f"{name} could never enter: the whole time from {start:%a %F %R} "
            f"until {entry.valid_until:%a} {format_date_or_datetime(entry.valid_until)} is {cause}"
        )
