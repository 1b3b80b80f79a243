"""Applies a staff list to a roster: all of its rows or none.

An empty cell changes nothing, and nobody is removed for being absent from the list.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from voxlatch.errors import VoxlatchError
from voxlatch.roster.credentials import hash_credential
from voxlatch.roster.dates import get_end_time
from voxlatch.roster.diff import describe_access
from voxlatch.roster.history import RuleTables
from voxlatch.roster.manifest import DEFAULT_STRANGER_RATE, FORMAT, RULES_FILE, History, Manifest, Person
from voxlatch.roster.names import get_name_key
from voxlatch.roster.rules import build_rules, read_rules_text, to_list
from voxlatch.roster.snapshot import parse_rule_tables
from voxlatch.roster.tombstones import compute_fingerprint, fingerprint_name
from voxlatch_trainer.admin.access import ListEdit, edit_lists, get_local_time
from voxlatch_trainer.admin.commit import has_manifest
from voxlatch_trainer.admin.credentials import CardIndex, HashFunction
from voxlatch_trainer.admin.revoked_cards import fingerprint_card, read_revoked_cards
from voxlatch_trainer.admin.staff_csv import StaffListError, StaffRow
from voxlatch_trainer.admin.transaction import RosterTransaction, edit_roster, read_roster
from voxlatch_trainer.admin.validation import check_usable
from voxlatch_trainer.parallel import parallel_map
from voxlatch_trainer.shipped import DEFAULT_RECIPE


@dataclass(frozen=True)
class RowOutcome:
    number: int
    name: str
    action: Literal["add", "change", "skip"]
    description: str


@dataclass
class ImportPlan:
    outcomes: list[RowOutcome] = field(default_factory=list)
    unchanged_count: int = 0
    fingerprint: str = ""  # of `outcomes`, by which the console applies only what it has previewed

    def count_rows(self, action: str) -> int:
        return sum(outcome.action == action for outcome in self.outcomes)


def import_staff(
    roster_directory: Path,
    rows: Sequence[StaffRow],
    *,
    dry_run: bool = False,
    expected_fingerprint: str | None = None,
) -> ImportPlan:
    """Apply `rows`, creating the roster if it is missing, and return what changes.

    With `dry_run` nothing is written. With `expected_fingerprint`, raise unless the plan still has that one.
    """
    compute_hash = cache(hash_credential)
    if has_manifest(roster_directory) or dry_run:
        # This pass fills the cache of the slow card hashes, so that the lock is held only briefly.
        plan = _StaffImport(_read_roster_or_empty(roster_directory), compute_hash).apply_rows(rows)
        if dry_run:
            return plan
    with edit_roster(roster_directory, DEFAULT_RECIPE) as transaction:
        plan = _StaffImport(transaction, compute_hash).apply_rows(rows)
        if expected_fingerprint not in (None, plan.fingerprint):
            raise VoxlatchError("nothing is imported, since the roster changed after the preview; repeat it")
    return plan


def _read_roster_or_empty(roster_directory: Path) -> RosterTransaction:
    if has_manifest(roster_directory):
        return read_roster(roster_directory)
    manifest = Manifest(FORMAT, "", 0, DEFAULT_STRANGER_RATE, "", history=History())
    tables = parse_rule_tables(read_rules_text(roster_directory), roster_directory)
    return RosterTransaction(roster_directory, manifest, tables)


class _StaffImport:
    """Applies rows to `transaction`. Everything is indexed once, since there may be thousands."""

    def __init__(self, transaction: RosterTransaction, compute_hash: HashFunction) -> None:
        manifest = transaction.manifest
        self._transaction, self._now = transaction, get_local_time()
        self._people, self._rules = transaction.people, transaction.rules
        self._cards = CardIndex(manifest, compute_hash)
        self._revoked_cards = read_revoked_cards(transaction.directory)
        self._forgotten_names = {name for tombstone in manifest.tombstones for name in tombstone.names}
        self._renamed = {name: person.name for person in manifest.people for name in person.former_names}

    def apply_rows(self, rows: Sequence[StaffRow]) -> ImportPlan:
        plan, transaction, errors = ImportPlan(), self._transaction, {}
        skip_reasons = {row.number: self._find_skip_reason(row) for row in rows}
        accepted_rows = [row for row in rows if not skip_reasons[row.number]]
        transaction.upsert_people(
            *(
                Person(row.name, None, 0)
                for row in accepted_rows
                if get_name_key(row.name) not in self._people
            )
        )
        parallel_map(self._hash_card, [row.card for row in accepted_rows if row.card], "Reading cards")
        people, changed_people = transaction.people, []
        entry_names = {get_name_key(name): name for name in transaction.tables.get("people", {})}
        for row in rows:
            if reason := skip_reasons[row.number]:
                plan.outcomes.append(RowOutcome(row.number, row.name, "skip", reason))
                continue
            person = people[key := get_name_key(row.name)]
            try:
                access = self._edit_entry(row, person, transaction.tables["people"][entry_names[key]])
                changed_person, card_change = self._edit_card(row, person)
            except VoxlatchError as error:
                errors[row.number] = error.problem
                continue
            changed_people.append(changed_person)
            description = "; ".join(filter(None, [access, card_change]))
            if key not in self._people:
                plan.outcomes.append(RowOutcome(row.number, person.name, "add", description))
            elif access or changed_person != person:
                plan.outcomes.append(RowOutcome(row.number, person.name, "change", description))
            elif card_change:
                plan.outcomes.append(RowOutcome(row.number, person.name, "skip", description))
            else:
                plan.unchanged_count += 1
        if errors:
            raise StaffListError(errors)
        transaction.upsert_people(*changed_people)
        plan.fingerprint = compute_fingerprint(transaction.manifest, plan.outcomes)
        return plan

    def _hash_card(self, number: str) -> None:
        with suppress(VoxlatchError):  # `_edit_card` reports it with its row
            self._cards.hash_card(number)

    def _find_skip_reason(self, row: StaffRow) -> str | None:
        """Return why `row` must be ignored, chiefly so that it brings back no leaver, or None."""
        if (person := self._people.get(get_name_key(row.name))) is None:
            fingerprint = fingerprint_name(self._transaction.manifest, row.name)
            if fingerprint in self._forgotten_names:
                return "someone of this name was forgotten"
            if fingerprint in self._renamed:
                return f"was renamed to {self._renamed[fingerprint]}"
            has_ended = row.valid_until and get_end_time(row.valid_until) <= self._now
            return "valid_until has passed" if has_ended else None
        if (entry := self._rules.get_entry(person.name)) is None or entry.disabled:
            return "is blocked"
        if entry.visitor:
            return "is the name of a visitor"
        has_ended = entry.valid_until and get_end_time(entry.valid_until) <= self._now
        return "their access has ended" if has_ended else None

    def _edit_entry(self, row: StaffRow, person: Person, entry: RuleTables) -> str:
        """Apply the rules of `row` to `entry`, and describe the change, or return "" if there is none."""
        is_new = get_name_key(person.name) not in self._people
        previous = None if is_new else self._rules.get_entry(person.name)
        groups = self._resolve_groups(row.group)
        if groups and set(map(get_name_key, groups)) != set(map(get_name_key, to_list(entry.get("groups")))):
            edit_lists(entry, groups=ListEdit(groups))
        for key, limit in [("valid_from", row.valid_from), ("valid_until", row.valid_until)]:
            if limit and limit != getattr(previous, key, None):
                entry[key] = limit
        tables = self._transaction.tables | {"people": {person.name: entry}}
        rules = build_rules(tables, Path(RULES_FILE), [person.name])
        if (current := rules.get_entry(person.name)) == previous:
            return ""
        if is_new:  # an earlier end for someone who is leaving must not fail
            check_usable(rules, person.name, self._now)
        return describe_access(current) + (f" (was {describe_access(previous)})" if previous else "")

    def _resolve_groups(self, text: str) -> list[str]:
        is_one_group = self._transaction.find_group_name(text)
        names = [text] if is_one_group else filter(None, map(str.strip, re.split("[,;]", text)))
        return self._transaction.resolve_group_names(names)

    def _edit_card(self, row: StaffRow, person: Person) -> tuple[Person, str]:
        """Return `person` with the card of `row`, and a description, which is "" if they have that card."""
        if not row.card:
            return person, ""
        manifest, digests = self._transaction.manifest, self._cards.hash_card(row.card).values()
        if person.card and person.card.digest in digests:
            return person, ""
        member_id = (manifest.history or History()).members.get(person.name, "")
        if any(fingerprint_card(manifest, member_id, digest) in self._revoked_cards for digest in digests):
            return person, "this card was revoked, and is not given back"
        card = self._cards.reserve_card(person.name, row.card)
        return replace(person, card=card), "gets another card" if person.card else "gets a card"
