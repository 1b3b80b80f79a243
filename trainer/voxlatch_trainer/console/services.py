"""The console's options, and the long-lived objects that its pages share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from flask import current_app

from voxlatch.settings import BrokerSettings
from voxlatch_attendance.store.database import Database
from voxlatch_trainer.admin.remote import RemoteDoor
from voxlatch_trainer.console.alerts import AlertMonitor
from voxlatch_trainer.console.initializer import RosterInitializer
from voxlatch_trainer.console.rate_limits import RateLimiter
from voxlatch_trainer.console.recorder import EnrollmentRecorder
from voxlatch_trainer.console.roster_cache import RosterCache
from voxlatch_trainer.console.synchronizer import DoorSynchronizer

DEFAULT_ADDRESS = "127.0.0.1:8480"


@dataclass(frozen=True)
class ConsoleOptions:
    """The options of `voxlatch serve`. The demo sets `replace_remote` to reach its doors without SSH."""

    roster_directory: Path
    database_location: str
    broker: BrokerSettings | None = None
    listen: str = DEFAULT_ADDRESS
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    public_url: str | None = None
    ssh_config: Path | None = None
    replace_remote: Callable[[RemoteDoor], RemoteDoor] = lambda remote: remote

    def adapt_remote(self, remote: RemoteDoor) -> RemoteDoor:
        """Return `remote` as the console contacts it, with nobody at a terminal to answer SSH."""
        ssh_config = self.ssh_config or remote.ssh_config
        return self.replace_remote(replace(remote, ssh_config=ssh_config, batch_mode=True))


class Services:
    """Constructing it starts no thread. `archive_directory` is a private temporary directory."""

    def __init__(self, options: ConsoleOptions, database: Database, archive_directory: Path) -> None:
        directory = options.roster_directory
        self.options, self.database = options, database
        self.roster = RosterCache(directory)
        self.synchronizer = DoorSynchronizer(directory, self.roster, archive_directory, options.adapt_remote)
        self.alerts = AlertMonitor(directory, database, self.synchronizer)
        self.initializer = RosterInitializer(directory)
        self.recorder = EnrollmentRecorder(directory, self.roster)
        self.rate_limiter = RateLimiter()


def get_services() -> Services:
    services: Services = current_app.config["SERVICES"]
    return services


def get_roster_directory() -> Path:
    return get_services().options.roster_directory
