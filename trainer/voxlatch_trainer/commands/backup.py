"""`voxlatch backup`, `restore` and `export-person`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.options import KeepOption, RosterOption
from voxlatch_trainer.commands.output import PUSH_REMINDER, print_changes, print_warnings

DatabaseOption = Annotated[
    str | None, typer.Option("--db", metavar="FILE_OR_URL", help="The attendance database.")
]
PassphraseFileOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Read the passphrase from the first line of this file.")
]


def back_up_roster(
    file: Annotated[Path, typer.Argument(help="The backup to write.")],
    roster: RosterOption,
    database: DatabaseOption = None,
    encrypt: Annotated[bool, typer.Option("--encrypt", help="Ask for a passphrase, and encrypt.")] = False,
    passphrase_file: PassphraseFileOption = None,
) -> None:
    """Save the roster, its recordings and with --db attendance, in one file that only you can read."""
    from voxlatch_trainer.admin.backup import write_backup

    passphrase = _read_passphrase(passphrase_file, confirm=True) if encrypt or passphrase_file else None
    omitted_files = write_backup(file, roster, database, passphrase)
    typer.echo(f"Saved {roster}{' and attendance' if database else ''} in {file}.")
    if omitted_files:
        raise VoxlatchError(
            f"the backup lacks {len(omitted_files)} missing or damaged file(s), such as {omitted_files[0]}; "
            "`voxlatch restore` repairs them from an earlier backup"
        )


def restore_backup(
    file: Annotated[Path, typer.Argument(help="A file from `voxlatch backup`.")],
    roster: RosterOption,
    person: Annotated[
        str | None, typer.Option(metavar="NAME", help="Restore only this person, after a mistaken forget.")
    ] = None,
    database: Annotated[
        str | None, typer.Option("--db", metavar="FILE_OR_URL", help="A new database for the attendance.")
    ] = None,
    keep: KeepOption = None,
    passphrase_file: PassphraseFileOption = None,
) -> None:
    """Restore what is lost or damaged. Later changes are kept, so no forgotten person is restored."""
    from voxlatch_trainer.admin import restore
    from voxlatch_trainer.admin.backup import is_encrypted

    passphrase = _read_passphrase(passphrase_file, confirm=False) if is_encrypted(file) else None
    result = restore.restore_backup(
        file, roster, person_name=person, database=database, keep=keep, passphrase=passphrase
    )
    typer.echo(f"Restored {person or roster} from {file}.")
    print_changes(result.changes)
    print_warnings(result.warnings)
    if result.database_error:
        raise VoxlatchError(result.database_error)
    if database:
        typer.echo("Restored attendance. Repeat any `voxlatch-attendance erase` since the backup.")
    typer.echo(PUSH_REMINDER)


def export_person(
    name: Annotated[str, typer.Argument(help="An enrolled person, or with --db anyone in attendance.")],
    file: Annotated[Path, typer.Argument(help="The ZIP archive to write.")],
    roster: RosterOption,
    database: DatabaseOption = None,
) -> None:
    """Save one person's recordings, rules and with --db attendance, in one ZIP archive."""
    from collections import Counter

    from voxlatch_trainer.admin import export

    counts = Counter(path.partition("/")[0] for path in export.export_person(file, roster, name, database))
    contents = (part if "." in part else f"{part} ({count} files)" for part, count in counts.items())
    typer.echo(f"Saved in {file}: {', '.join(contents)}.")
    if database and "attendance" not in counts:
        print_warnings([f"attendance has no record under the name {name!r}"])


def _read_passphrase(path: Path | None, *, confirm: bool) -> str:
    from voxlatch.roster.toml_file import read_text

    if path:
        passphrase = read_text(path).partition("\n")[0]
    elif sys.stdin.isatty():
        passphrase = typer.prompt("Passphrase", hide_input=True, confirmation_prompt=confirm)
    else:
        raise VoxlatchError(
            "a passphrase is needed, and there is no terminal to ask on; give --passphrase-file"
        )
    if not passphrase.strip():
        advice = f"write it on the first line of {path}" if path else "type at least one word"
        raise VoxlatchError(f"the passphrase is empty; {advice}")
    return passphrase
