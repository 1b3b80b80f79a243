"""A fake of the lgpio library, below gpiozero, for a process that has this directory on its PYTHONPATH.

gpiozero's own mock hides what happens as a pin is claimed and released. Here every electrical level is
appended to a file in $FAKE_GPIO, and an output stays driven after its process dies, as on a Pi.
"""

import fcntl
import json
import os
import threading
import time
from pathlib import Path

import gpiozero.pins.local

gpiozero.pins.local.get_pi_revision = lambda: 0xC03114  # a Pi 4
os.mkfifo(".lgd-nfy0")  # as the real one does, in the working directory

SET_PULL_UP, SET_PULL_DOWN, SET_PULL_NONE = 32, 64, 128
RISING_EDGE, FALLING_EDGE, BOTH_EDGES = 1, 2, 3
_OUTPUT = 2
_directory = Path(os.environ["FAKE_GPIO"])
_modes, _levels, _claims = {}, {}, {}
_chips = json.loads(os.environ.get("FAKE_GPIO_CHIPS", '{"0": "pinctrl-bcm2711"}'))


class error(Exception):
    pass


def _claim_pin(handle, pin, mode, level):
    (_directory / f"{pin}.chip").write_text(str(handle))
    if pin not in _claims:
        _claims[pin] = (_directory / f"{pin}.claim").open("w")
        try:
            fcntl.flock(_claims[pin], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise error("GPIO busy") from None
    _modes[pin] = mode
    gpio_write(0, pin, level)


def gpiochip_open(chip):
    if str(chip) not in _chips:
        raise error("can not open gpiochip")
    return chip


def gpio_get_chip_info(handle):
    return [0, 54, f"gpiochip{handle}", _chips[str(handle)]]


def gpiochip_close(handle):
    pass


def gpio_free(handle, pin):
    pass


def gpio_claim_input(handle, pin, flags=0):
    _claim_pin(handle, pin, flags, None)


def gpio_claim_alert(handle, pin, edges, flags=0):
    _claim_pin(handle, pin, flags, None)


def gpio_claim_output(handle, pin, level=0, flags=0):
    _claim_pin(handle, pin, _OUTPUT, level)


def gpio_get_mode(handle, pin):
    return _modes[pin]


def gpio_set_debounce_micros(handle, pin, micros):
    pass


def gpio_write(handle, pin, level):
    _levels[pin] = level
    with (_directory / f"{pin}.history").open("a") as history:
        history.write(f"{time.monotonic()} {'z' if level is None else int(level)}\n")


def gpio_read(handle, pin):
    return _levels[pin] if _modes[pin] == _OUTPUT else int(not (_directory / f"{pin}.grounded").exists())


class callback:
    def __init__(self, handle, pin, edges, function):
        self._canceled = threading.Event()
        threading.Thread(
            target=self._poll_level, args=[pin, function, gpio_read(0, pin)], daemon=True
        ).start()

    def _poll_level(self, pin, function, level):
        while not self._canceled.wait(0.01):
            if level != (level := gpio_read(0, pin)):
                function(0, pin, level, time.monotonic_ns())
                (_directory / f"{pin}.delivered").write_text(str(level))

    def cancel(self):
        self._canceled.set()
