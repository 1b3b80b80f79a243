"""Output that several commands share."""

from collections.abc import Iterable

import typer

PUSH_REMINDER = "Run `voxlatch push` to tell the doors."


def print_changes(changes: list[str]) -> None:
    for change in changes or ["no change to anyone's access or voice"]:
        typer.echo(f"  {change}")


def print_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        typer.echo(notice, err=True)


def print_warnings(warnings: Iterable[str], prefix: str = "") -> None:
    print_notices(f"{prefix}warning: {warning}" for warning in warnings)
