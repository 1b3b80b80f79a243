"""`voxlatch serve`: runs the console."""

import logging
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.commands.options import RosterOption


def _build_option(name: str, metavar: str | None, help: str) -> Any:
    """Return the option `--name`, which the variable `VOXLATCH_NAME` can also set, as under systemd."""
    return typer.Option(
        f"--{name}", metavar=metavar, help=help, envvar=f"VOXLATCH_{name.replace('-', '_').upper()}"
    )


def run_console(
    roster: RosterOption,
    database: Annotated[str, _build_option("db", "FILE_OR_URL", "The attendance database. It is created.")],
    broker: Annotated[
        str | None, _build_option("broker", "URL", "Store the doors' events from here.")
    ] = None,
    listen: Annotated[str | None, _build_option("listen", "HOST:PORT", "Default: 127.0.0.1:8480.")] = None,
    tls_certificate: Annotated[
        Path | None, _build_option("tls-cert", "FILE", "A PEM certificate. Other machines need HTTPS.")
    ] = None,
    tls_key: Annotated[Path | None, _build_option("tls-key", "FILE", "Its private key.")] = None,
    public_url: Annotated[
        str | None, _build_option("public-url", "URL", "The https:// address that phones reach it at.")
    ] = None,
    ssh_config: Annotated[
        Path | None, _build_option("ssh-config", "FILE", "Use instead of ~/.ssh/config.")
    ] = None,
    protocol: Annotated[Literal["5", "3.1.1"], _build_option("protocol", None, "The MQTT version.")] = "5",
    username: Annotated[str | None, _build_option("username", "NAME", "The login at the broker.")] = None,
    password_file: Annotated[Path | None, _build_option("password-file", "FILE", "Its password.")] = None,
    ca_file: Annotated[
        Path | None, _build_option("ca-file", "FILE", "The broker's certificate authority.")
    ] = None,
    new_administrator: Annotated[
        bool, _build_option("new-administrator", None, "Print a set-up link, if every password is lost.")
    ] = False,
) -> None:
    """Serve the console: people, enrollment, doors and attendance in a browser."""
    from voxlatch.settings import BrokerSettings
    from voxlatch_trainer.console.server import start_console
    from voxlatch_trainer.console.services import DEFAULT_ADDRESS, ConsoleOptions

    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    logging.getLogger("alembic").setLevel(logging.WARNING)
    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # its messages can quote a secret address
    options = ConsoleOptions(
        roster,
        database,
        BrokerSettings(broker, username, password_file, ca_file, protocol) if broker else None,
        listen or DEFAULT_ADDRESS,
        tls_certificate,
        tls_key,
        public_url,
        ssh_config,
    )
    try:
        with start_console(options, new_administrator=new_administrator) as console:
            if console.setup_url:
                typer.echo(f"Create an administrator at this link, which works once: {console.setup_url}")
            typer.echo(f"The console is at {console.url}")
            while all(thread.is_alive() for thread in console.threads):
                time.sleep(1)
    except KeyboardInterrupt:
        return
    raise VoxlatchError("a thread of the console has failed with the error above; start it again")
