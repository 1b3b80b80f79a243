"""`roster.json`, the index of a roster.

Model files are immutable and named by their SHA-256, so replacing the manifest changes the whole roster
atomically, and a file's name detects damage to it.
"""

import hashlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from voxlatch.errors import VoxlatchError
from voxlatch.paths import path_exists
from voxlatch.roster.atomic import write_atomically

FORMAT = 3  # 1 had no phrases and no history; 2 had no tombstones and no checksum
MANIFEST_FILE = "roster.json"
RULES_FILE = "people.toml"
# The staged files of a change that is being committed.
NEXT_MANIFEST_FILE, NEXT_RULES_FILE = f"{MANIFEST_FILE}.next", f"{RULES_FILE}.next"
MODELS_DIRECTORY = "models"
DEFAULT_STRANGER_RATE = 0.001
MIN_STRANGER_RATE, MAX_STRANGER_RATE = 1e-6, 0.1
MAX_PEOPLE = 5000
_CHECKSUM_PREFIX = b'{"checksum":"'

Digest = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
Change = Annotated[str, msgspec.Meta(pattern="^([0-9]{1,18}@)?[0-9a-f]{16}$")]


class DamagedManifestError(VoxlatchError):
    """The manifest is readable as a file, but its content is invalid."""


class Recording(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    file: Digest
    speech_s: float
    digit: Annotated[int, msgspec.Meta(ge=0, le=9)] | None = None
    phrase: bool = False

    @property
    def text(self) -> Literal["free", "digits", "phrase"]:
        return "phrase" if self.phrase else "free" if self.digit is None else "digits"


class Secret(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The hash of a PIN or a card number. See `voxlatch.roster.credentials`."""

    scheme: Literal[1]
    salt: Annotated[bytes, msgspec.Meta(min_length=16, max_length=16)]
    digest: bytes
    keyspace_size: int = msgspec.field(name="among")  # the number of possible codes of this length


class Person(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    voice: Digest | None  # None for someone who has only a PIN or a card
    speech_s: float
    digits: bool = False
    # The speakers to whom this voice was similar at enrollment.
    similar_names: tuple[str, ...] = msgspec.field(default=(), name="alike")
    recordings: tuple[Recording, ...] = ()  # stored only on the workstation
    phrase: bool = False
    # A new value makes doors discard their adapted models of this voice.
    adaptation_id: str = msgspec.field(default="", name="lessons")
    pin: Secret | None = None
    card: Secret | None = None
    former_names: tuple[str, ...] = ()  # fingerprints, which their `Tombstone` inherits


class Tombstone(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The record that a person was forgotten. See `voxlatch.roster.tombstones`."""

    id: str
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    names: tuple[str, ...]  # fingerprints of their last and former names
    fingerprints: tuple[str, ...]  # of their recordings, rules, PIN and card


class History(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """See `voxlatch.roster.history`."""

    changes: tuple[Change, ...] = ()
    members: dict[str, str] = {}  # member ids by name
    parts: dict[str, dict[str, tuple[Change, str]]] = {}  # by owner and kind: the last change, and a digest


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: int
    id: str  # identifies the roster across all its revisions
    revision: int
    stranger_rate: Annotated[float, msgspec.Meta(ge=MIN_STRANGER_RATE, le=MAX_STRANGER_RATE)]
    background: Digest
    people: Annotated[tuple[Person, ...], msgspec.Meta(max_length=MAX_PEOPLE)] = ()
    history: History | None = None
    tombstones: tuple[Tombstone, ...] = ()

    @property
    def background_files(self) -> tuple[str, ...]:
        return (self.background,)

    @property
    def models(self) -> set[str]:
        """The digest of every file under `models/` that a door needs."""
        return {*self.background_files, *(person.voice for person in self.people if person.voice)}

    def with_background(self, background: str, network: str | None = None) -> "Manifest":
        """Return a copy whose `background_files` are `background` and, for format 1, `network`."""
        fields = {name: getattr(self, name) for name in Manifest.__struct_fields__}
        fields["background"] = background
        return _ManifestWithNetwork(**fields, network=network) if network else Manifest(**fields)


class _ManifestWithNetwork(Manifest, frozen=True):
    """A manifest of format 1, whose speaker network is a second background file until a rebuild."""

    network: Digest | None = None

    @property
    def background_files(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.background, self.network)))


class _StoredManifest(_ManifestWithNetwork, frozen=True):
    checksum: Digest | None = None


class _Header(msgspec.Struct):
    format: int


def read_manifest(roster_directory: Path, *, superseded: bool = False) -> Manifest:
    """Read the manifest. With `superseded`, ignore a committed change whose file is not yet renamed."""
    path = roster_directory / MANIFEST_FILE
    try:
        content = path.read_bytes() if superseded else _read_latest_manifest(roster_directory)
        text = content.decode("utf-8-sig")
        if content.startswith(_CHECKSUM_PREFIX) and content != _add_checksum(
            b"{" + content.partition(b",")[2]
        ):
            raise DamagedManifestError(f"{path} is damaged: its checksum does not match")
        if not 1 <= (stored_format := msgspec.json.decode(text, type=_Header).format) <= FORMAT:
            raise VoxlatchError(
                f"{path} has format {stored_format}, and this voxlatch reads {FORMAT}; upgrade voxlatch"
            )
        stored = msgspec.json.decode(text, type=_StoredManifest)
        return stored.with_background(*stored.background_files)
    except FileNotFoundError:
        raise VoxlatchError(
            f"there is no roster in {roster_directory}; make one with `voxlatch enroll`"
        ) from None
    except OSError as error:
        raise VoxlatchError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise DamagedManifestError(f"{path} is damaged: {error}") from None


def encode_for_door(manifest: Manifest) -> bytes:
    """Return `manifest` as JSON without recordings, and with a checksum by which a door detects damage."""
    people = tuple(replace(person, recordings=()) for person in manifest.people)
    return _add_checksum(msgspec.json.encode(replace(manifest, format=FORMAT, people=people)))


def is_door_copy(roster_directory: Path) -> bool:
    """Return whether the manifest was written by `encode_for_door`."""
    return _read_latest_manifest(roster_directory).startswith(_CHECKSUM_PREFIX)


def _add_checksum(content: bytes) -> bytes:
    return _CHECKSUM_PREFIX + hashlib.sha256(content).hexdigest().encode() + b'",' + content[1:]


def _read_latest_manifest(roster_directory: Path) -> bytes:
    """Return the bytes of the newest committed manifest. Renaming its rules file commits a change."""
    with suppress(FileNotFoundError):
        staged_content = (roster_directory / NEXT_MANIFEST_FILE).read_bytes()
        if not path_exists(roster_directory / NEXT_RULES_FILE):
            return staged_content
    return (roster_directory / MANIFEST_FILE).read_bytes()


def write_manifest(roster_directory: Path, manifest: Manifest, file_name: str = MANIFEST_FILE) -> None:
    write_atomically(roster_directory / file_name, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def get_model_path(roster_directory: Path, digest: str) -> Path:
    return roster_directory / MODELS_DIRECTORY / digest


def verify_model_file(roster_directory: Path, digest: str, description: str) -> Path:
    """Return the path of the model file `digest` if it is intact. `description` names it in errors."""
    path = get_model_path(roster_directory, digest)
    advice = "restore it, or see `voxlatch rebuild --help` on the workstation"
    try:
        with path.open("rb") as file:
            is_intact = hashlib.file_digest(file, "sha256").hexdigest() == digest
    except OSError as error:
        raise VoxlatchError(f"cannot read {description} ({path}): {error.strerror}; {advice}") from None
    if not is_intact:
        raise VoxlatchError(f"{description} ({path}) is damaged; {advice}")
    return path


def write_model(roster_directory: Path, content: bytes) -> str:
    """Store a model file and return its digest."""
    digest = hashlib.sha256(content).hexdigest()
    (roster_directory / MODELS_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
    write_atomically(get_model_path(roster_directory, digest), content)
    return digest
