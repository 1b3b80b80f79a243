"""The roster that the daemon has loaded, and reloading it without a restart."""

import logging
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from voxlatch.api import Roster
from voxlatch.daemon.keypad import find_credential_warnings
from voxlatch.door.reasons import NO_DIGITS_ADVICE
from voxlatch.errors import VoxlatchError
from voxlatch.paths import is_directory
from voxlatch.roster.history import get_head
from voxlatch.roster.lockdown import LOCKDOWN_FILE, Lockdown, read_lockdown
from voxlatch.roster.manifest import MANIFEST_FILE, RULES_FILE, Manifest, Person
from voxlatch.roster.recovery import find_rule_damage, recover_rules
from voxlatch.roster.rules import Rules, build_rules, read_rules
from voxlatch.settings import Settings

log = logging.getLogger(__name__)

_POLL_INTERVAL_S = 0.4


@dataclass(frozen=True)
class LoadedRoster:
    roster: Roster | None = None  # None until the first push
    rules: Rules = field(default_factory=Rules)
    damage: str | None = None  # to `people.toml`; `rules` then admit only those whose rules are verified

    @property
    def people(self) -> tuple[Person, ...]:
        return self.roster.manifest.people if self.roster else ()

    @property
    def version(self) -> tuple[str | None, int]:
        """The roster's id and revision."""
        return (self.roster.manifest.id, self.roster.manifest.revision) if self.roster else (None, 0)

    @property
    def head(self) -> str | None:
        return get_head(self.roster.manifest) if self.roster else None

    def with_state(self, state_directory: Path) -> "LoadedRoster":
        """Return a copy with the adapted models in `state_directory`, deleting those of removed speakers."""
        return replace(self, roster=self.roster and self.roster.with_state(state_directory))

    def find_warnings(self, settings: Settings) -> list[str]:
        """Return warnings about the people whom this door denies for a missing rule, credential or digits."""
        if not settings.lock:
            return []
        names = [person.name for person in self.people]
        unlisted_names = [name for name in names if not self.rules.get_entry(name)]
        warnings = (
            [f"no entry in {RULES_FILE}, so no access: {', '.join(unlisted_names)}"] if unlisted_names else []
        )
        allowed_people = [
            person for person in self.people if self.rules.get_permits(person.name, settings.name)
        ]
        warnings += find_credential_warnings(allowed_people, settings.keypad)
        names_without_digits = [
            person.name for person in allowed_people if person.voice and not person.digits
        ]
        if names_without_digits and settings.lock.unlock_on == "challenge":
            warnings.append(
                f"no digits, so refused at this door: {', '.join(names_without_digits)}; {NO_DIGITS_ADVICE}"
            )
        return warnings


def is_empty_roster(directory: Path) -> bool:
    """Return whether `directory` awaits its first roster."""
    try:
        return is_directory(directory) and all(path.name == LOCKDOWN_FILE for path in directory.iterdir())
    except OSError as error:
        raise VoxlatchError(f"cannot read {directory}: {error.strerror}") from None


def load_roster(roster_directory: Path, settings: Settings) -> LoadedRoster:
    if is_empty_roster(roster_directory):
        return LoadedRoster()
    roster = Roster.open(roster_directory, arithmetic=settings.arithmetic)
    names = [person.name for person in roster.manifest.people]
    rules = read_rules(roster_directory, names)
    if (damage := find_rule_damage(roster_directory, roster.manifest)) and rules.entries:
        rules = build_rules(
            recover_rules(roster_directory, roster.manifest).build_safe_tables(),
            roster_directory / RULES_FILE,
            names,
        )
    return LoadedRoster(roster, rules, damage)


def check_not_stale(
    current_version: tuple[str | None, int], current_head: str | None, incoming: Manifest
) -> None:
    """Raise if `incoming` lacks changes of the roster in use.

    `current_version` is that roster's id and revision, and `current_head` its last change, if it has one.
    """
    changes = incoming.history.changes if incoming.history else ()
    if incoming.id == current_version[0] and (
        current_head not in changes if current_head else incoming.revision < current_version[1]
    ):
        raise VoxlatchError(
            f"this copy of the roster lacks changes of the door's revision {current_version[1]}; "
            "`voxlatch merge` it with the copy that was last pushed"
        )


class RosterWatcher:
    """Loads the roster now, and on its own thread after each change. An invalid roster is not loaded.

    `lockdown` is the revision of the lockdown state, and whether it is in force at this door.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._watched_paths = [settings.roster / name for name in (MANIFEST_FILE, RULES_FILE)]
        self._attempted_signature = self._read_signature()
        self.loaded_roster = load_roster(settings.roster, settings).with_state(settings.state)
        self._roster_state = "damaged" if self.loaded_roster.damage else "ok"
        self._lockdown_state = Lockdown()
        self._is_lockdown_damaged = False
        self._lockdown_signature: object = "unread"
        self.lockdown = (0, True)  # fail secure if the file cannot be read
        self._reload_lockdown()
        self._closing, self._wake_event = threading.Event(), threading.Event()
        self.thread = threading.Thread(target=self._poll_files, name="roster", daemon=True)

    @property
    def state(self) -> str:
        return "damaged" if self._is_lockdown_damaged else self._roster_state

    def close(self) -> None:
        self._closing.set()
        self._wake_event.set()

    def request_reload(self) -> None:
        """Load a changed roster without waiting for its files to settle, as after an atomic push."""
        self._wake_event.set()

    def _poll_files(self) -> None:
        signature = self._attempted_signature
        while True:
            if is_requested := self._wake_event.wait(_POLL_INTERVAL_S):
                self._wake_event.clear()
            if self._closing.is_set():
                return
            self._reload_lockdown()
            previous_signature, signature = signature, self._read_signature()
            is_settled = is_requested or signature == previous_signature
            if is_settled and signature != self._attempted_signature:
                self._reload_roster(signature)

    def _reload_roster(self, signature: object) -> None:
        try:
            loaded_roster = load_roster(self._settings.roster, self._settings)
            if loaded_roster.roster:
                check_not_stale(
                    self.loaded_roster.version, self.loaded_roster.head, loaded_roster.roster.manifest
                )
            if loaded_roster.damage and not loaded_roster.rules.entries:
                raise VoxlatchError(loaded_roster.damage)
        except VoxlatchError as error:
            if self._confirm_unchanged(signature):
                log.error("keeping revision %d of the roster: %s", self.loaded_roster.version[1], error)
                self._roster_state = "refused"
        else:
            if self._confirm_unchanged(signature):
                self.loaded_roster = loaded_roster.with_state(self._settings.state)
                self._roster_state = "damaged" if loaded_roster.damage else "ok"

    def _reload_lockdown(self) -> None:
        """Merge the stored state into the one in memory, so that a lost or stale file ends no lockdown."""
        signature = _read_file_signature(self._settings.roster / LOCKDOWN_FILE)
        if signature == self._lockdown_signature:
            return
        self._lockdown_signature = signature
        try:
            self._lockdown_state = state = self._lockdown_state | read_lockdown(self._settings.roster)
        except (VoxlatchError, OSError) as error:
            log.error("cannot read the lockdown state: %s", error)
            self._is_lockdown_damaged = True
        else:
            self.lockdown = state.revision, bool(state.get_active_ids(self._settings.name))
            self._is_lockdown_damaged = False

    def _confirm_unchanged(self, signature: object) -> bool:
        """Mark `signature` as attempted. Return False if the files changed meanwhile, mixing two rosters."""
        if self._read_signature() == signature:
            self._attempted_signature = signature
        return self._attempted_signature == signature

    def _read_signature(self) -> object:
        return [_read_file_signature(path) for path in self._watched_paths]


def _read_file_signature(path: Path) -> tuple[int, int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_ctime_ns, stat.st_size
