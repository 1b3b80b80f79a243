"""A roster's change history, by which a door distinguishes a newer copy from one that lacks a change.

It lists the id of every change, and for each part of the roster the change that last set it (the dots of
Almeida et al., "Delta State Replicated Data Types", 2018). A part that one copy lacks, though it has the
change that set it, was removed there. So two copies can be merged, and no forgotten name is kept.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from voxlatch.roster.manifest import FORMAT, History, Manifest, Person
from voxlatch.roster.names import build_key_function, get_spelling_key
from voxlatch.roster.rules import to_list

ROSTER_OWNER = "roster"  # the owner of the parts that belong to no member
ACCESS_FIELDS = ("groups", "doors", "hours")  # one part, since an entry has either the first or the others
VOICE_FIELDS = ("voice", "speech_s", "digits", "phrase", "recordings", "similar_names")
# The history records a field of `Person` under its stored key, which may differ from its attribute name.
PERSON_KEYS = dict(zip(Person.__struct_fields__, Person.__struct_encode_fields__, strict=True))
_ADOPTION_SEPARATOR = "@"

RuleTables = dict[str, Any]
"""The parsed content of `people.toml`."""
PartKey = tuple[str, str]
"""A part's owner, which is `ROSTER_OWNER` or a member id, and its kind."""
Parts = dict[PartKey, Any]
Stamp = tuple[str, str]
"""The change that last set a part, and the part's digest."""


def record_changes(manifest: Manifest, tables: RuleTables, *, force: bool = False) -> Manifest:
    """Return `manifest` with a new change in its history if it or `tables` differ from the last one.

    This records manual edits too. The same edit to the same roster gets the same change id on any machine.
    """
    history = manifest.history or _create_initial_history(manifest)
    member_ids = _assign_member_ids(manifest.people, history.members)
    digests = compute_digests(extract_parts(manifest, member_ids, tables))
    previous_stamps = get_stamps(history)
    if (
        manifest.history
        and not force
        and digests == {part: stamp[1] for part, stamp in previous_stamps.items()}
    ):
        return manifest
    change = _compute_digest([manifest.id, history.changes, sorted(digests.items())])
    stamps = {part: (change, digest) for part, digest in digests.items()}
    stamps |= {part: stamp for part, stamp in previous_stamps.items() if stamp[1] == digests.get(part)}
    history = History((*history.changes, change), member_ids, group_by_owner(stamps))
    return replace(manifest, format=FORMAT, revision=manifest.revision + 1, history=history)


def is_descendant(incoming: Manifest, current: Manifest, current_tables: RuleTables | None) -> bool:
    """Return whether `incoming` has every change of `current`, including edits in `current_tables`."""
    changes = incoming.history.changes if incoming.history else ()
    history = (
        current if current_tables is None else record_changes(current, current_tables)
    ).history or _create_initial_history(current)
    # Before it had a history, a roster had only its revision.
    revisions = [int(change.partition(_ADOPTION_SEPARATOR)[0]) for change in changes if is_adoption(change)]
    return history.changes[-1] in changes or (
        not current.history and max(revisions, default=0) > current.revision
    )


def get_head(manifest: Manifest) -> str | None:
    """Return the id of the last change. A copy that has this change has all the earlier ones."""
    return manifest.history.changes[-1] if manifest.history and manifest.history.changes else None


def is_adoption(change: str) -> bool:
    """Return whether `change` is the synthetic first change of a roster that had no history."""
    return _ADOPTION_SEPARATOR in change


def extract_parts(manifest: Manifest, member_ids: Mapping[str, str], tables: RuleTables) -> Parts:
    """Split the roster into the parts that can be edited independently. `member_ids` is keyed by name."""
    parts: Parts = {
        (ROSTER_OWNER, "model"): manifest.background_files,
        (ROSTER_OWNER, "stranger_rate"): manifest.stranger_rate,
    }
    parts |= {(ROSTER_OWNER, f"tombstone {tombstone.id}"): tombstone for tombstone in manifest.tombstones}
    if "newcomers" in tables:
        parts[ROSTER_OWNER, "newcomers"] = tables["newcomers"]
    for name, group in tables.get("groups", {}).items():
        parts[ROSTER_OWNER, f"group {get_spelling_key(name)}"] = (name, group)
    for days in to_list(tables.get("closed", {}).get("days")):
        parts[ROSTER_OWNER, f"closed {days}"] = days
    get_key = build_key_function(member_ids)
    entries = {get_key(name): entry for name, entry in tables.get("people", {}).items()}
    for person in manifest.people:
        owner, entry = member_ids[person.name], entries.get(get_key(person.name), {})
        parts[owner, "member"], parts[owner, "voice"] = True, person
        parts[owner, "access"] = {field: entry[field] for field in ACCESS_FIELDS if field in entry}
        parts |= {
            (owner, f"rule {field}"): value for field, value in entry.items() if field not in ACCESS_FIELDS
        }
        parts |= {(owner, field): value for field, value in get_non_voice_fields(person).items()}
    return parts


def get_non_voice_fields(person: Person) -> dict[str, Any]:
    """Return the name of `person` and each other non-voice field that is set, by its stored key."""
    defaults = Person("", "", 0)
    return {
        key: value
        for field, key in PERSON_KEYS.items()
        if field not in VOICE_FIELDS and (value := getattr(person, field)) != getattr(defaults, field)
    }


def get_stamps(history: History) -> dict[PartKey, Stamp]:
    return {(owner, kind): stamp for owner, kinds in history.parts.items() for kind, stamp in kinds.items()}


def is_rule(part: PartKey) -> bool:
    """Return whether `part` is stored in `people.toml`, as opposed to the manifest."""
    return part[1].partition(" ")[0] in ("access", "rule", "group", "newcomers", "closed")


def build_tables(rule_parts: Parts, names: Mapping[str, str]) -> RuleTables:
    """Invert `extract_parts` for `rule_parts`. `names` maps member ids to entry names."""
    tables: RuleTables = {}
    for (owner, kind), value in rule_parts.items():
        match kind.partition(" "):
            case "access" | "rule" as category, _, field if rule_parts.get((owner, "access")):
                entry = tables.setdefault("people", {}).setdefault(names[owner], {})
                entry |= value if category == "access" else {field: value}
            case "group", _, _:
                tables.setdefault("groups", {})[value[0]] = value[1]
            case "closed", _, _:
                tables.setdefault("closed", {"days": []})["days"].append(value)
            case "newcomers", _, _:
                tables["newcomers"] = value
    return tables


def group_by_owner(stamps: Mapping[PartKey, Stamp]) -> dict[str, dict[str, Stamp]]:
    stamps_by_owner: dict[str, dict[str, Stamp]] = {}
    for (owner, kind), stamp in stamps.items():
        stamps_by_owner.setdefault(owner, {})[kind] = stamp
    return stamps_by_owner


def _create_initial_history(manifest: Manifest) -> History:
    """Return the initial history of a roster that has none. Every copy derives the same id from a name."""
    member_ids = {person.name: _compute_digest(person.name) for person in manifest.people}
    digests = compute_digests(extract_parts(manifest, member_ids, {}))
    change = (
        f"{manifest.revision}{_ADOPTION_SEPARATOR}{_compute_digest([manifest.id, sorted(digests.items())])}"
    )
    return History(
        (change,), member_ids, group_by_owner({part: (change, digest) for part, digest in digests.items()})
    )


def _assign_member_ids(people: tuple[Person, ...], known_ids: Mapping[str, str]) -> dict[str, str]:
    """Return the member id of each of `people` by name, generating those that `known_ids` lacks."""
    member_ids, used_ids = {}, set(known_ids.values())
    for person in people:
        if not (member_id := known_ids.get(person.name)):
            member_id = _compute_digest([person.name, person.voice])
            while member_id in used_ids:  # by someone who was enrolled identically, and then renamed
                member_id = _compute_digest(member_id)
        member_ids[person.name] = member_id
    return member_ids


def compute_digests(parts: Parts) -> dict[PartKey, str]:
    """Return a digest of each of `parts`. A voice's covers only its model, as a door has no recordings."""
    return {
        part: _compute_digest(value.voice if isinstance(value, Person) else value)
        for part, value in parts.items()
    }


def _compute_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]
