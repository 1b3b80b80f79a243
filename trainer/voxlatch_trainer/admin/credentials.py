"""Assigns PINs and cards, and limits how many share a keyspace so that a guess rarely matches."""

import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from voxlatch.door.card_numbers import normalize_card_number
from voxlatch.door.credential_input import MAX_CODE_LENGTH, Credential
from voxlatch.errors import VoxlatchError
from voxlatch.roster.credentials import find_holder, get_secrets_by_name, hash_credential
from voxlatch.roster.manifest import Manifest, Person, Secret
from voxlatch.roster.names import get_name_key, normalize_name
from voxlatch_trainer.admin.transaction import RosterTransaction

# The minimum ratio of possible codes to assigned codes. `CredentialRateLimiter` limits the guesses an hour.
PIN_KEYSPACE_RATIO, CARD_KEYSPACE_RATIO = 100_000, 10_000
MIN_PIN_LENGTH = 6
_MAX_KEYSPACE_BITS = 40  # enough for any roster; storing the true length would help to crack the hashes

HashFunction = Callable[[Credential, str, bytes], bytes]


@dataclass(frozen=True)
class CredentialEdit:
    """For `pin` and `card`, True assigns a new one, False revokes it, and None leaves it unchanged."""

    pin: bool | None = None
    card: bool | None = None
    card_number: str = field(default="", repr=False)
    is_new_person: bool = False  # add a person who has no speaker model

    def __bool__(self) -> bool:
        return self.is_new_person or (self.pin, self.card) != (None, None)


def edit_credentials(transaction: RosterTransaction, name: str, edit: CredentialEdit) -> str | None:
    """Apply `edit` to `name`, and return the new PIN if it assigns one."""
    if edit.is_new_person:
        if not (edit.pin or edit.card):
            raise VoxlatchError("someone without a voice needs --pin or --card")
        if get_name_key(name) in transaction.people:
            raise VoxlatchError(f"{name!r} is already in {transaction.directory}; leave out --new")
        transaction.upsert_people(Person(normalize_name(name), None, 0))
    if edit.pin is False:
        transaction.upsert_people(replace(transaction.get_person(name), pin=None))
    if edit.card is False:
        transaction.upsert_people(replace(transaction.get_person(name), card=None))
    if edit.card:
        assign_card(transaction, name, edit.card_number)
    return assign_pin(transaction, name) if edit.pin else None


def assign_pin(transaction: RosterTransaction, name: str) -> str:
    """Give `name` a new random PIN, and return it. A chosen PIN would be far easier to guess."""
    other_people = _list_other_people(transaction, name)
    counts_by_keyspace = Counter(
        secret.keyspace_size for secret in get_secrets_by_name(other_people, "pin").values()
    )
    length = next(
        length
        for length in count(MIN_PIN_LENGTH)
        if counts_by_keyspace[10**length] < 10**length // PIN_KEYSPACE_RATIO
    )
    while True:
        pin = f"{secrets.randbelow(10**length):0{length}}"
        if not _is_trivial_pin(pin) and not find_holder(other_people, "pin", pin):
            salt = _choose_salt(transaction.manifest, "pin")
            secret = Secret(1, salt, hash_credential("pin", pin, salt), 10**length)
            transaction.upsert_people(replace(transaction.get_person(name), pin=secret))
            return pin


def assign_card(transaction: RosterTransaction, name: str, number: str) -> None:
    """Give `name` the card `number`, as the door's reader types it, in place of any previous card."""
    person = transaction.get_person(name)
    secret = CardIndex(transaction.manifest, hash_credential).reserve_card(person.name, number)
    transaction.upsert_people(replace(person, card=secret))


class CardIndex:
    """The cards in use, indexed so that thousands can be assigned in one transaction.

    `compute_hash` is `hash_credential`, or a cache of it.
    """

    def __init__(self, manifest: Manifest, compute_hash: HashFunction) -> None:
        self._compute_hash, self._salt = compute_hash, _choose_salt(manifest, "card")
        self._cards = get_secrets_by_name(manifest.people, "card")
        self._salts = {self._salt, *(card.salt for card in self._cards.values())}
        self._holders = {card.digest: name for name, card in self._cards.items()}
        self._counts_by_keyspace = Counter(card.keyspace_size for card in self._cards.values())

    def hash_card(self, number: str) -> dict[bytes, bytes]:
        """Return the hash of the card `number` under each salt in use."""
        number = normalize_card_number(number)
        if not re.fullmatch(f"[0-9A-F]{{1,{MAX_CODE_LENGTH}}}", number):
            raise VoxlatchError(
                f"a card's number is up to {MAX_CODE_LENGTH} of 0-9 and A-F; "
                "if the reader typed something else, switch this computer to a US keyboard layout"
            )
        return {salt: self._compute_hash("card", number, salt) for salt in self._salts}

    def reserve_card(self, name: str, number: str) -> Secret:
        """Return the secret to store for the card `number` of `name`, or raise if they cannot have it."""
        digests, previous = self.hash_card(number), self._cards.get(name)
        for digest in digests.values():
            if (holder := self._holders.get(digest, name)) != name:
                raise VoxlatchError(
                    f"{holder} has this card; take it from them first", command_hint="use --no-card"
                )
        if previous and previous.digest == digests[previous.salt]:
            return previous
        number = normalize_card_number(number)
        bit_count = int(number, 10 if number.isdigit() else 16).bit_length()
        keyspace_size = 2 ** min(bit_count, _MAX_KEYSPACE_BITS) // 2
        is_replacement = previous is not None and previous.keyspace_size == keyspace_size
        if self._counts_by_keyspace[keyspace_size] - is_replacement >= keyspace_size // CARD_KEYSPACE_RATIO:
            raise VoxlatchError(
                "this card's number is so short that it could be guessed, given the cards in use; "
                "use another, or set the readers to send the whole number"
            )
        if previous:
            self._holders.pop(previous.digest, None)
            self._counts_by_keyspace[previous.keyspace_size] -= 1
        self._cards[name] = card = Secret(1, self._salt, digests[self._salt], keyspace_size)
        self._holders[card.digest] = name
        self._counts_by_keyspace[keyspace_size] += 1
        return card


def _list_other_people(transaction: RosterTransaction, name: str) -> list[Person]:
    person = transaction.get_person(name)
    return [other for other in transaction.manifest.people if other is not person]


def _choose_salt(manifest: Manifest, kind: Credential) -> bytes:
    salts = (secret.salt for secret in get_secrets_by_name(manifest.people, kind).values())
    # Copies of one roster must choose the same salt, or a merge could not detect a duplicate code.
    return next(salts, None) or hashlib.sha256(f"{kind} {manifest.id}".encode()).digest()[:16]


def _is_trivial_pin(pin: str) -> bool:
    """Return whether `pin` is one repeated digit or a run of consecutive digits."""
    return len(set(pin)) == 1 or pin in "01234567890" or pin in "09876543210"
