"""Random tokens for sessions and one-time links. The store holds only their hashes."""

import hashlib
import secrets

LINK_LIFETIME_S = 24 * 3600


def generate_token() -> str:
    return secrets.token_urlsafe(24)


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
