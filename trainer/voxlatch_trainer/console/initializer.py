"""Runs `voxlatch init` in the background, and keeps its progress for the first page."""

import contextvars
import logging
import threading
from pathlib import Path

from voxlatch.errors import VoxlatchError
from voxlatch_trainer.admin.models import create_roster

log = logging.getLogger(__name__)


class RosterInitializer:
    def __init__(self, roster_directory: Path) -> None:
        self.steps: list[str] = []
        self.error: str | None = None
        self._directory, self._lock = roster_directory, threading.Lock()

    @property
    def is_running(self) -> bool:
        return self._lock.locked()

    def start(self, *, offline: bool) -> None:
        """Start to create the roster, unless that is in progress."""
        if self._lock.acquire(blocking=False):
            self.steps = [
                "Loading the built-in model" if offline else "Downloading the model and sample speech"
            ]
            self.error = None
            context = contextvars.copy_context()  # so that the audit log names the account
            threading.Thread(target=context.run, args=[self._create_roster, offline], daemon=True).start()

    def _create_roster(self, offline: bool) -> None:
        try:
            create_roster(self._directory, self.steps.append, offline=offline)
        except Exception as error:  # the page would otherwise wait forever
            log.warning("%s", error, exc_info=not isinstance(error, VoxlatchError | OSError))
            self.error = error.problem if isinstance(error, VoxlatchError) else str(error)
        finally:
            self._lock.release()
