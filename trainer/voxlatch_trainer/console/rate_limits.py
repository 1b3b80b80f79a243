"""The limits on password attempts and on recordings. They are kept in memory, and reset at a restart."""

from limits import RateLimitItem, parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from werkzeug.exceptions import TooManyRequests

from voxlatch.roster.names import MAX_NAME_LENGTH, get_name_key

_ADDRESS_LIMIT = parse("30 per 5 minutes")
_ADDRESS_AND_ACCOUNT_LIMIT = parse("5 per 5 minutes")
_ACCOUNT_LIMIT = parse("100 per hour")  # more than one address can use, so that one cannot lock anyone out
_RECORDING_LIMIT = parse("100 per hour")


class RateLimiter:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def count_password_attempt(self, address: str, account_name: str) -> None:
        """Count an attempt before it is verified, so that concurrent requests cannot exceed a limit."""
        key, message = _get_account_key(account_name), "Too many attempts. Wait a few minutes, and try again."
        self._count_request(_ADDRESS_LIMIT, message, "address", address)
        self._count_request(_ADDRESS_AND_ACCOUNT_LIMIT, message, "pair", address, key)
        self._count_request(_ACCOUNT_LIMIT, message, "account", key)

    def clear_password_attempts(self, address: str, account_name: str) -> None:
        self._limiter.clear(_ADDRESS_AND_ACCOUNT_LIMIT, "pair", address, _get_account_key(account_name))

    def count_recording(self, enrollment_id: str) -> None:
        message = "Too many recordings. Wait an hour, or ask reception to start again."
        self._count_request(_RECORDING_LIMIT, message, "recording", enrollment_id)

    def _count_request(self, limit: RateLimitItem, message: str, *identifiers: str) -> None:
        if not self._limiter.hit(limit, *identifiers):
            raise TooManyRequests(message, retry_after=limit.get_expiry())


def _get_account_key(account_name: str) -> str:
    return get_name_key(account_name)[:MAX_NAME_LENGTH]
