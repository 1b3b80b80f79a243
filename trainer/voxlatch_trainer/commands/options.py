"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

ROSTER_VARIABLE = "VOXLATCH_ROSTER"

RosterOption = Annotated[
    Path,
    typer.Option(
        "--roster", metavar="DIR", envvar=ROSTER_VARIABLE, readable=False, help="The roster's directory."
    ),
]
GroupsOption = Annotated[
    list[str] | None, typer.Option("--group", metavar="NAME", help="A new person's group. Repeatable.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Discard the person's earlier recordings.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Skip the checks of the speaker's identity.")]
KeepOption = Annotated[
    Literal["ours", "theirs"] | None, typer.Option(help="Which copy wins where both changed the same value.")
]
ConfigOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="door.toml on the door, if not in /etc/voxlatch.")
]
SshConfigOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Use instead of ~/.ssh/config.")]
ReportOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")]
