"""GPIO access to the relay, the switches, the LED and the buzzer."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager

from gpiozero import Device, DigitalInputDevice, OutputDevice

from voxlatch.door.inputs import Switch
from voxlatch.errors import VoxlatchError
from voxlatch.settings import Pins, RelayWiring

_SWITCHES: tuple[Switch, ...] = ("talk_button", "exit_button", "contact")


def uses_mock_pins() -> bool:
    return os.environ.get("GPIOZERO_PIN_FACTORY", "").lower() == "mock"


@contextmanager
def _claim_pin(pin: int) -> Iterator[None]:
    """Select the pin factory, and convert any error in claiming `pin` to a `VoxlatchError`."""
    # By default, gpiozero falls back from one pin library to the next with only a warning.
    factory_name = os.environ.setdefault("GPIOZERO_PIN_FACTORY", "lgpio")
    if factory_name.lower() not in ("lgpio", "mock"):
        raise VoxlatchError(f"GPIOZERO_PIN_FACTORY is {factory_name!r}; unset it, or set it to lgpio or mock")
    try:
        if Device.pin_factory is None and not uses_mock_pins():
            # Importing lgpio makes a FIFO in the working directory, which may not be writable. Nor may
            # this user be able to re-enter it, as under sudo in another home. All our paths are absolute.
            os.chdir("/")
            with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
                from voxlatch.hardware.lgpio_pins import GlitchFreeFactory
            Device.pin_factory = GlitchFreeFactory()
        yield
    except Exception as error:  # lgpio's exception class cannot be imported where lgpio is missing
        raise VoxlatchError(
            f"cannot use GPIO {pin} ({error}); it needs python3-lgpio, the group gpio and a free pin. "
            "Without a Pi, set GPIOZERO_PIN_FACTORY=mock"
        ) from None


class Relay:
    """The lock's relay, off when claimed. A timer thread ends each pulse, even if the caller hangs."""

    def __init__(self, wiring: RelayWiring) -> None:
        with _claim_pin(wiring.pin):
            self._output = OutputDevice(wiring.pin, active_high=wiring.active_high, initial_value=False)
        self._mutex = threading.RLock()
        self._timer: threading.Timer | None = None

    def start_pulse(self, duration_s: float) -> None:
        """Switch the relay on for `duration_s` from now, replacing any pulse in progress."""
        with self._mutex:
            previous_timer, self._timer = self._timer, threading.Timer(duration_s, self._end_pulse)
            self._timer.start()  # first, so that a failure to start it leaves the relay off
            if previous_timer:
                previous_timer.cancel()
            self._output.on()

    def switch_off(self) -> None:
        with self._mutex:
            self._output.off()
            if self._timer:
                self._timer.cancel()
                self._timer = None

    def close(self) -> None:
        self.switch_off()  # gpiozero's close() does not write "off"
        self._output.close()

    def _end_pulse(self) -> None:
        with self._mutex:
            if self._timer is threading.current_thread():
                self.switch_off()


class GpioPanel:
    """The switches, which close to ground, and the LED and buzzer.

    `on_edge(switch, closed)` runs on gpiozero's thread, without debouncing.
    """

    def __init__(self, pins: Pins, on_edge: Callable[[Switch, bool], None]) -> None:
        self._devices = ExitStack()
        self._outputs: dict[str, OutputDevice] = {}
        self._output_levels: dict[str, bool] = {}
        self.initial_levels: dict[Switch, bool] = {}
        for switch in _SWITCHES:
            if pin := getattr(pins, switch):
                with _claim_pin(pin):
                    device = self._devices.enter_context(DigitalInputDevice(pin, pull_up=True))
                device.when_activated = lambda switch=switch: on_edge(switch, True)
                device.when_deactivated = lambda switch=switch: on_edge(switch, False)
                self.initial_levels[switch] = device.is_active
        for name in ("led", "buzzer"):
            if pin := getattr(pins, name):
                with _claim_pin(pin):
                    self._outputs[name] = self._devices.enter_context(OutputDevice(pin))

    def set_outputs(self, *, led: bool, buzzer: bool) -> None:
        if (levels := {"led": led, "buzzer": buzzer}) != self._output_levels:
            self._output_levels = levels
            for name, output in self._outputs.items():
                output.value = levels[name]

    def close(self) -> None:
        self.set_outputs(led=False, buzzer=False)
        self._devices.close()
