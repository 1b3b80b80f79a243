"""Shows and changes the closed days, on which doors admit only people whose rules have `when_closed`."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from voxlatch.errors import VoxlatchError
from voxlatch.roster.dates import DateRange, parse_date_range, subtract_date_ranges
from voxlatch.roster.history import RuleTables
from voxlatch.roster.rules import to_list
from voxlatch_trainer.admin.transaction import edit_roster, read_roster


@dataclass(frozen=True)
class ClosedDays:
    date_ranges: list[DateRange]
    exempt_names: list[str]  # people who are admitted on those days


def read_closed_days(roster_directory: Path) -> ClosedDays:
    transaction = read_roster(roster_directory)
    rules = transaction.rules
    exempt_names = [
        person.name
        for person in transaction.manifest.people
        if (entry := rules.get_entry(person.name)) and not entry.disabled
        if any(permit.when_closed for permit in rules.permits[rules.key(person.name)])
    ]
    return ClosedDays(sorted(rules.closed), exempt_names)


def add_closed_days(roster_directory: Path, range_texts: Iterable[str]) -> None:
    """Close the days in `range_texts`, each written like 2030-12-25 or 2030-12-24..2030-12-26."""
    with edit_roster(roster_directory) as transaction:
        for days in map(parse_date_range, range_texts):
            items = get_closed_items(transaction.tables)
            if subtract_date_ranges(days, map(parse_date_range, items)):
                transaction.tables["closed"] = {"days": [*items, _to_toml_item(days)]}


def remove_closed_days(roster_directory: Path, range_texts: Iterable[str]) -> None:
    """Open the days in `range_texts` again, splitting any stored range that contains them."""
    with edit_roster(roster_directory) as transaction:
        for days in map(parse_date_range, range_texts):
            items: list[object] = []
            for item in get_closed_items(transaction.tables):
                remainder = subtract_date_ranges(parse_date_range(item), [days])
                items += [item] if remainder == [parse_date_range(item)] else map(_to_toml_item, remainder)
            if items == get_closed_items(transaction.tables):
                raise VoxlatchError(
                    f"{days} is not closed", command_hint="`voxlatch closed` lists the days that are"
                )
            transaction.tables["closed"] = {"days": items}


def get_closed_items(tables: RuleTables) -> list[Any]:
    """Return the closed days as they are written in `tables`."""
    return to_list(tables.get("closed", {}).get("days"))


def _to_toml_item(days: DateRange) -> date | str:
    return days.first if days.first == days.last else str(days)
