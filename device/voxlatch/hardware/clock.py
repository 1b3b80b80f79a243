"""The wall clock and whether it is trusted. A Pi has no clock battery, so it is behind after a power cut."""

import ctypes
import math
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from voxlatch.settings import Settings

_TIME_ERROR = 5  # adjtimex(2): not synchronized
_TIMEX_BYTES = 512  # at least the size of `struct timex`; zeroed, it makes the call read-only
_TIMESYNCD_MARKER_PATH = Path("/run/systemd/timesync/synchronized")
_RTC_PATH = Path("/sys/class/rtc/rtc0/since_epoch")
_RTC_TOLERANCE_S = 60
_MIN_VALID_TIME = datetime(2026, 1, 1, tzinfo=UTC).timestamp()  # an RTC that lost power resets to before this
_POLL_INTERVAL_S = 2


class WallClock:
    def __init__(self, settings: Settings, *, trusted: bool = False) -> None:
        self._zone = settings.zone
        self._has_rtc = settings.clock == "module"
        self._is_trusted = trusted
        self._polled_s = -math.inf

    def get_local_time(self) -> datetime:
        return datetime.now(UTC).astimezone(self._zone)

    def is_trusted(self) -> bool:
        """Return whether the clock has been set. That persists, as it drifts only by seconds a day."""
        if not self._is_trusted and time.monotonic() > self._polled_s + _POLL_INTERVAL_S:
            self._polled_s = time.monotonic()
            self._is_trusted = is_network_synchronized() or (self._has_rtc and agrees_with_rtc())
        return self._is_trusted


def is_network_synchronized() -> bool:
    """Return whether NTP has set the system clock since the boot."""
    if sys.platform != "linux":  # a workstation, with mock pins and a clock battery
        return True
    state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    # The kernel's flag expires after nine hours offline; timesyncd's file lasts until a reboot.
    return 0 <= state < _TIME_ERROR or _TIMESYNCD_MARKER_PATH.exists()


def agrees_with_rtc(path: Path = _RTC_PATH) -> bool:
    """Return whether the real-time clock at `path` holds a valid time close to the system clock's."""
    try:
        rtc_time = int(path.read_text())
    except OSError:
        return False
    return rtc_time > _MIN_VALID_TIME and abs(rtc_time - time.time()) < _RTC_TOLERANCE_S
