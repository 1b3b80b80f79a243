"""USB keypads and card readers, which Linux exposes as keyboards. They can be hot-plugged at any time."""

import logging
import queue
import select
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from evdev import InputDevice, InputEvent, ecodes, list_devices

from voxlatch.door.credential_input import Code, Credential
from voxlatch.hardware.keymap import DIGIT_ONE_CODES, KeyEventDecoder

log = logging.getLogger(__name__)

RETRY_S = 2
MAX_PENDING_CODES = 32
_POLL_INTERVAL_S = 0.1
_MAX_EVENT_AGE_S = 5


class KeypadReader:
    """Reads the devices whose name or port contains a pattern in `patterns`.

    `thread` calls `on_code` and scans for devices. Either can outlast the kernel's queue of 64 events, so a
    second thread only reads.
    """

    def __init__(self, patterns: dict[Credential, str], on_code: Callable[[Credential, str], None]) -> None:
        self._patterns, self._on_code = patterns, on_code
        self._devices: dict[str, tuple[InputDevice[str], KeyEventDecoder]] = {}
        self._expected_counts = Counter(patterns.keys())  # the maximum device count seen, by kind
        self._codes: queue.Queue[Code] = queue.Queue(MAX_PENDING_CODES)
        self._closing = threading.Event()
        self.error_message: str | None = None
        self.thread = threading.Thread(target=self._dispatch_codes, name="keypad", daemon=True)
        self._scan_devices()

    @property
    def state(self) -> str:
        return "missing" if self.error_message else "ok"

    def close(self) -> None:
        self._closing.set()
        if self.thread.is_alive():
            self.thread.join(2)
        while self._devices:
            self._devices.popitem()[1][0].close()

    def _dispatch_codes(self) -> None:
        reader_thread = threading.Thread(target=self._read_devices, name="keypad reader", daemon=True)
        reader_thread.start()
        scanned_s = time.monotonic()
        while not self._closing.is_set():
            with suppress(queue.Empty):
                self._on_code(*self._codes.get(timeout=_POLL_INTERVAL_S))
            if time.monotonic() > scanned_s + RETRY_S:
                scanned_s = time.monotonic()
                self._scan_devices()
        reader_thread.join()

    def _read_devices(self) -> None:
        while not self._closing.is_set():
            devices = list(self._devices.values())
            polled_s = time.monotonic()  # a device that is not ready had no key up to this time
            ready_devices, _, _ = select.select([device for device, _ in devices], [], [], _POLL_INTERVAL_S)
            for device, decoder in devices:
                codes = (
                    self._read_codes(device, decoder)
                    if device in ready_devices
                    else [decoder.assembler.handle_idle(polled_s)]
                )
                for code in filter(None, codes):
                    self._submit_code(code)

    def _read_codes(self, device: "InputDevice[str]", decoder: KeyEventDecoder) -> list[Code | None]:
        try:
            return [decoder.feed(event, _get_monotonic_time(event)) for event in device.read()]
        except BlockingIOError:
            return []
        except OSError:  # unplugged
            with suppress(OSError):
                device.close()
            del self._devices[str(device.path)]
            return []

    def _submit_code(self, code: Code) -> None:
        if code[0] == "card":  # a partial PIN on any device was abandoned
            for _, decoder in list(self._devices.values()):
                decoder.assembler.pin_editor.clear()
        try:
            self._codes.put_nowait(code)
        except queue.Full:
            log.warning("dropped a %s, since %d codes already wait to be checked", code[0], MAX_PENDING_CODES)

    def _scan_devices(self) -> None:
        """Grab each matching device, so that its keys never reach a console, and update `error_message`."""
        grabbed_devices = dict(self._devices)
        names = [_describe_device(device) for device, _ in grabbed_devices.values()]
        for path in set(list_devices()) - set(grabbed_devices):
            with suppress(OSError), ExitStack() as cleanup:
                device = cleanup.enter_context(closing(InputDevice(path)))
                if DIGIT_ONE_CODES.intersection(device.capabilities().get(ecodes.EV_KEY, ())):
                    names.append(name := _describe_device(device))
                    if kinds := self._match_kinds(name):
                        device.grab()
                        cleanup.pop_all()
                        self._devices[path] = grabbed_devices[path] = device, KeyEventDecoder(kinds)
                        log.info("reading %s from %r", " and ".join(f"{kind}s" for kind in kinds), name)
        self._expected_counts |= Counter(kind for name in names for kind in self._match_kinds(name))
        problem = self._describe_problem(
            Counter(kind for _, decoder in grabbed_devices.values() for kind in decoder.kinds), names
        )
        if problem and problem != self.error_message:
            log.error("%s", problem)
        self.error_message = problem

    def _match_kinds(self, name: str) -> list[Credential]:
        return [kind for kind, pattern in self._patterns.items() if pattern.lower() in name.lower()]

    def _describe_problem(self, grabbed_counts: Counter[Credential], names: list[str]) -> str | None:
        problems = [
            f"only {count} of {self._expected_counts[kind]} keyboards like {self._patterns[kind]!r} work"
            if (count := grabbed_counts[kind])
            else f"no free keyboard matches {self._patterns[kind]!r}"
            for kind in self._expected_counts - grabbed_counts
        ]
        listing = ", ".join(map(repr, sorted(names))) or "none; the user must be in the group input"
        return f"{'; '.join(dict.fromkeys(problems))}; there are: {listing}" if problems else None


def _describe_device(device: "InputDevice[str]") -> str:
    return f"{device.name} at {device.phys}"


def _get_monotonic_time(event: InputEvent) -> float:
    """Return when `event` happened, however late it is read. Its timestamp is by the wall clock."""
    age_s: float = time.time() - event.timestamp()
    return time.monotonic() - (age_s if 0 <= age_s < _MAX_EVENT_AGE_S else 0)
