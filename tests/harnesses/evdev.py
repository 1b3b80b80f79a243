"""A mock of evdev's input devices, with the kernel's bounded event queue and exclusive grab."""

import errno
import socket
import threading
import time

from evdev import InputEvent, ecodes

QUEUE_EVENTS = 64
_MODIFIERS = {"+": "LEFTSHIFT", "^": "LEFTCTRL"}


def make_event(event_type, code, value=0):
    return InputEvent(*divmod(time.time_ns() // 1000, 10**6), event_type, code, value)


def make_events(word):
    """Return the events of `word`: KEY, +KEY (Shift), ^KEY (Ctrl), KEY:VALUE (one transition) or DROPPED."""
    if word == "DROPPED":
        return [make_event(ecodes.EV_SYN, ecodes.SYN_DROPPED), make_event(ecodes.EV_SYN, ecodes.SYN_REPORT)]
    if modifier := _MODIFIERS.get(word[0]):
        return make_events(f"{modifier}:1") + make_events(word[1:]) + make_events(f"{modifier}:0")
    name, _, values = word.partition(":")
    return [
        event
        for value in values or "10"
        for event in (
            make_event(ecodes.EV_MSC, ecodes.MSC_SCAN, 1),
            make_event(ecodes.EV_KEY, ecodes.ecodes[f"KEY_{name}"], int(value)),
            make_event(ecodes.EV_SYN, ecodes.SYN_REPORT),
        )
    ]


class MockKeyboard:
    """One plugged-in device. Only the handle that grabbed it receives its events."""

    def __init__(self, name, path):
        self.name, self.path, self.owner = name, path, None
        self.events, self.changed, self.is_plugged = [], threading.Condition(), True

    def type_keys(self, script):
        """Send each key once the previous one has been read, so that no test depends on scheduling."""
        for word in script.split():
            with self.changed:
                self.events += make_events(word)
                assert len(self.events) <= QUEUE_EVENTS
                self.owner.signal_readable()
                assert self.changed.wait_for(lambda: not self.events, 30), "the device is not being read"


class MockHandle:
    """A mock of `evdev.InputDevice`."""

    def __init__(self, keyboard):
        self._keyboard, self.name, self.path = keyboard, keyboard.name, keyboard.path
        self.phys = f"usb-{keyboard.path[-1]}"
        self._reader, self._writer = socket.socketpair()

    def signal_readable(self):
        self._writer.send(b".")

    def fileno(self):
        return self._reader.fileno()

    def capabilities(self):
        return {ecodes.EV_KEY: [ecodes.KEY_1]}

    def grab(self):
        if self._keyboard.owner:
            raise OSError(errno.EBUSY, "Device or resource busy")
        self._keyboard.owner = self

    def read(self):
        with self._keyboard.changed:
            self._reader.recv(QUEUE_EVENTS)
            if not self._keyboard.is_plugged:
                raise OSError(errno.ENODEV, "No such device")
            events, self._keyboard.events = self._keyboard.events, []
            self._keyboard.changed.notify_all()
        return events

    def close(self):
        if self._keyboard.owner is self:
            self._keyboard.owner = None
        self._reader.close()
        self._writer.close()


class MockEvdev:
    def __init__(self, monkeypatch):
        self._keyboards = {}
        monkeypatch.setattr("voxlatch.hardware.keypad.list_devices", lambda: list(self._keyboards))
        monkeypatch.setattr("voxlatch.hardware.keypad.InputDevice", self._open_device)
        monkeypatch.setattr("voxlatch.hardware.keypad.RETRY_S", 0.05)

    def plug(self, name, index):
        path = f"/dev/input/event{index}"
        self._keyboards[path] = MockKeyboard(name, path)
        return self._keyboards[path]

    def unplug(self, keyboard):
        del self._keyboards[keyboard.path]
        keyboard.is_plugged = False
        keyboard.owner.signal_readable()

    def _open_device(self, path):
        if keyboard := self._keyboards.get(path):
            return MockHandle(keyboard)
        raise FileNotFoundError(path)
