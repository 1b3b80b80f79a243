"""Accounts, their sessions, and the one-time links by which their owners choose a password."""

import sqlite3
import threading
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from voxlatch.errors import VoxlatchError
from voxlatch.roster.names import get_name_key, normalize_name
from voxlatch_trainer.admin.audit import insert_entry
from voxlatch_trainer.admin.console_store import open_store
from voxlatch_trainer.console.roles import Role
from voxlatch_trainer.console.store.tokens import LINK_LIFETIME_S, generate_token, hash_token

MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH = 12, 200
SESSION_LIFETIME_S = 12 * 3600
_ACCOUNT_COLUMNS = "accounts.id, name, role, password_hash IS NOT NULL"

_hasher = PasswordHasher()
_hashing_semaphore = threading.Semaphore(2)  # each hash takes 64 MiB


class Account(NamedTuple):
    id: int
    name: str
    role: Role
    has_password: bool


class Invitation(NamedTuple):
    account: Account | None  # None for a set-up link, which creates an administrator


def list_accounts(roster_directory: Path) -> list[Account]:
    with open_store(roster_directory) as connection:
        rows = connection.execute(f"SELECT {_ACCOUNT_COLUMNS} FROM accounts ORDER BY name_key")
        return list(map(_decode_account, rows))


def create_setup_token(roster_directory: Path, *, force: bool = False) -> str | None:
    """Cancel any earlier set-up link. Return a new token if there is no administrator, or with `force`."""
    with open_store(roster_directory, write=True) as connection:
        connection.execute("DELETE FROM invitations WHERE account_id IS NULL")
        return _create_invitation(connection, None) if force or not _has_administrator(connection) else None


def invite_account(roster_directory: Path, name: str, role: Role) -> str:
    """Create an account without a password, and return the token of its one-time link."""
    with open_store(roster_directory, write=True) as connection:
        account_id = _insert_account(connection, name := normalize_name(name), role)
        insert_entry(connection, f"created the account {name} ({role})")
        return _create_invitation(connection, account_id)


def reset_password(roster_directory: Path, account_id: int) -> tuple[Account, str]:
    """Remove the account's password and end its sessions. Return it with the token of a one-time link."""
    with open_store(roster_directory, write=True) as connection:
        account = _get_account(connection, account_id)
        _store_password(connection, account_id, None)
        _check_administrator_remains(connection)
        insert_entry(connection, f"reset the password of the account {account.name}")
        return account, _create_invitation(connection, account_id)


def set_role(roster_directory: Path, account_id: int, role: Role) -> None:
    with open_store(roster_directory, write=True) as connection:
        account = _get_account(connection, account_id)
        connection.execute("UPDATE accounts SET role = ? WHERE id = ?", [role, account_id])
        _check_administrator_remains(connection)
        insert_entry(connection, f"changed the role of the account {account.name} to {role}")


def remove_account(roster_directory: Path, account_id: int) -> None:
    with open_store(roster_directory, write=True) as connection:
        account = _get_account(connection, account_id)
        connection.execute("DELETE FROM accounts WHERE id = ?", [account_id])
        _check_administrator_remains(connection)
        insert_entry(connection, f"removed the account {account.name}")


def find_invitation(roster_directory: Path, token: str) -> Invitation | None:
    with open_store(roster_directory) as connection:
        return _find_invitation(connection, token)


def redeem_invitation(roster_directory: Path, token: str, name: str, password: str) -> str:
    """Use up `token` to set `password`, and return a session token. Only a set-up link needs `name`."""
    password_hash = _hash_password(password)
    with open_store(roster_directory, write=True) as connection:
        if (invitation := _find_invitation(connection, token)) is None:
            raise VoxlatchError("this link has been used or has expired")
        connection.execute("DELETE FROM invitations WHERE token_hash = ?", [hash_token(token)])
        if account := invitation.account:
            account_id, name, action = account.id, account.name, "chose a password"
        else:
            account_id = _insert_account(connection, name := normalize_name(name), Role.ADMINISTRATOR)
            action = "became an administrator through the set-up link"
        _store_password(connection, account_id, password_hash)
        insert_entry(connection, action, actor=name)
        return _create_session(connection, account_id)


def start_session(roster_directory: Path, name: str, password: str) -> str | None:
    """Return the token of a new session, or None if `name` or `password` is wrong."""
    if (password_hash := _verify_password(roster_directory, name, password)) is None:
        return None
    with open_store(roster_directory, write=True) as connection:  # the password may have changed meanwhile
        row = connection.execute(
            "SELECT id FROM accounts WHERE password_hash = ?", [password_hash]
        ).fetchone()
        return _create_session(connection, row[0]) if row else None


def change_password(roster_directory: Path, account: Account, old_password: str, new_password: str) -> str:
    """Change the password, end every session of `account`, and return the token of a new one."""
    if (old_hash := _verify_password(roster_directory, account.name, old_password)) is None:
        raise VoxlatchError("the current password is wrong")
    new_hash = _hash_password(new_password)
    with open_store(roster_directory, write=True) as connection:
        if not connection.execute("SELECT 1 FROM accounts WHERE password_hash = ?", [old_hash]).fetchone():
            raise VoxlatchError("the password was changed or reset meanwhile")
        _store_password(connection, account.id, new_hash)
        insert_entry(connection, "changed their password")
        return _create_session(connection, account.id)


def find_session_account(roster_directory: Path, token: str) -> Account | None:
    query = (
        f"SELECT {_ACCOUNT_COLUMNS} FROM accounts JOIN sessions ON account_id = accounts.id "
        "WHERE token_hash = ? AND expires_s > ?"
    )
    with open_store(roster_directory) as connection:
        row = connection.execute(query, [hash_token(token), time.time()]).fetchone()
    return _decode_account(row) if row else None


def end_session(roster_directory: Path, token: str) -> None:
    with open_store(roster_directory, write=True) as connection:
        connection.execute("DELETE FROM sessions WHERE token_hash = ?", [hash_token(token)])


def _decode_account(row: tuple[int, str, str, int]) -> Account:
    return Account(row[0], row[1], Role(row[2]), bool(row[3]))


def _get_account(connection: sqlite3.Connection, account_id: int) -> Account:
    row = connection.execute(f"SELECT {_ACCOUNT_COLUMNS} FROM accounts WHERE id = ?", [account_id]).fetchone()
    if row is None:
        raise VoxlatchError("this account no longer exists")
    return _decode_account(row)


def _insert_account(connection: sqlite3.Connection, name: str, role: Role) -> int:
    query = "INSERT INTO accounts (name, name_key, role) VALUES (?, ?, ?)"
    try:
        return connection.execute(query, [name, get_name_key(name), role]).lastrowid or 0
    except sqlite3.IntegrityError:
        raise VoxlatchError(f"there is already an account called {name!r}; choose another name") from None


def _has_administrator(connection: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM accounts WHERE role = ? AND password_hash IS NOT NULL"
    return connection.execute(query, [Role.ADMINISTRATOR]).fetchone() is not None


def _check_administrator_remains(connection: sqlite3.Connection) -> None:
    if not _has_administrator(connection):
        raise VoxlatchError("no administrator would be left; add another one first")


def _create_invitation(connection: sqlite3.Connection, account_id: int | None) -> str:
    token = generate_token()
    row = hash_token(token), account_id, time.time() + LINK_LIFETIME_S
    connection.execute("INSERT INTO invitations VALUES (?, ?, ?)", row)
    return token


def _find_invitation(connection: sqlite3.Connection, token: str) -> Invitation | None:
    query = "SELECT account_id FROM invitations WHERE token_hash = ? AND expires_s > ?"
    if (row := connection.execute(query, [hash_token(token), time.time()]).fetchone()) is None:
        return None
    return Invitation(None if row[0] is None else _get_account(connection, row[0]))


def _create_session(connection: sqlite3.Connection, account_id: int) -> str:
    token, now_s = generate_token(), time.time()
    connection.execute("DELETE FROM sessions WHERE expires_s <= ?", [now_s])
    row = hash_token(token), account_id, now_s + SESSION_LIFETIME_S
    connection.execute("INSERT INTO sessions VALUES (?, ?, ?)", row)
    return token


def _store_password(connection: sqlite3.Connection, account_id: int, password_hash: str | None) -> None:
    connection.execute("UPDATE accounts SET password_hash = ? WHERE id = ?", [password_hash, account_id])
    for table in ("sessions", "invitations"):
        connection.execute(f"DELETE FROM {table} WHERE account_id = ?", [account_id])


def _hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise VoxlatchError(f"a password needs {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters")
    with _hashing_semaphore:
        return _hasher.hash(password)


def _verify_password(roster_directory: Path, name: str, password: str) -> str | None:
    """Return the stored hash if `password` matches it. An unknown `name` takes as long as a known one."""
    query = "SELECT password_hash FROM accounts WHERE name_key = ? AND password_hash IS NOT NULL"
    with open_store(roster_directory) as connection:
        row = connection.execute(query, [get_name_key(name)]).fetchone()
    dummy_hash = _get_dummy_hash()
    try:
        with _hashing_semaphore:
            _hasher.verify(row[0] if row else dummy_hash, password)
    except VerificationError:
        return None
    return str(row[0]) if row else None


@cache
def _get_dummy_hash() -> str:
    return _hash_password(generate_token())
