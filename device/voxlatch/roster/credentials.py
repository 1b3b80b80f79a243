"""PINs and card numbers, stored as Argon2id hashes (RFC 9106).

A roster's hashes share one salt, so that a door finds the holder with one hash for any number of people.
"""

from collections.abc import Iterable

from argon2.low_level import Type, hash_secret_raw

from voxlatch.door.credential_input import Credential
from voxlatch.roster.manifest import Person, Secret

# Scheme 1. More memory would not fit the daemon's 60 MB, so the pass count is high.
_MEMORY_KIB, _PASSES, _DIGEST_BYTES = 2048, 48, 16


def hash_credential(kind: Credential, code: str, salt: bytes) -> bytes:
    """Return the hash of `code`. A card number's leading zeros are ignored, since readers differ in them."""
    text = f"{kind} {code.upper().lstrip('0') if kind == 'card' else code}"
    return hash_secret_raw(text.encode(), salt, _PASSES, _MEMORY_KIB, 1, _DIGEST_BYTES, Type.ID)


def get_secrets_by_name(people: Iterable[Person], kind: Credential) -> dict[str, Secret]:
    """Return the hashed credentials of `kind`, keyed by the holder's name."""
    return {person.name: secret for person in people if (secret := getattr(person, kind))}


def find_holder(people: Iterable[Person], kind: Credential, code: str) -> str | None:
    """Return the name of the only person whose credential of `kind` is `code`, or None."""
    secrets = get_secrets_by_name(people, kind)
    digests = {
        salt: hash_credential(kind, code, salt) for salt in {secret.salt for secret in secrets.values()}
    }
    names = [name for name, secret in secrets.items() if secret.digest == digests[secret.salt]]
    return names[0] if len(names) == 1 else None
