"""Everything that runs on the door.

Its public API is `Roster`, `Verdict`, `VoxlatchError` and `read_audio`.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from voxlatch.errors import VoxlatchError

if TYPE_CHECKING:
    from voxlatch.api import Roster
    from voxlatch.audio.files import read_audio
    from voxlatch.recognition.verdict import Verdict

__all__ = ["Roster", "Verdict", "VoxlatchError", "read_audio"]

_LAZY_MODULES = {
    "Roster": "voxlatch.api",
    "Verdict": "voxlatch.recognition.verdict",
    "read_audio": "voxlatch.audio.files",
}

__version__ = "0.3.0"

# Disable telemetry. Both libraries read these variables at import, which always follows this module's.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> object:
    """Import `name` on first use, so that commands such as `voxlatchd relock` do not load NumPy."""
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'voxlatch' has no attribute {name!r}")
    return getattr(import_module(_LAZY_MODULES[name]), name)
