"""A gpiozero pin factory on lgpio that does not pulse a relay when a pin is claimed or released."""

import lgpio
from gpiozero.pins.lgpio import LGPIOFactory, LGPIOPin

_HEADER_LABELS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")  # Pi 5, Pi 4, the earlier ones
_MAX_CHIP_COUNT = 256


class GlitchFreePin(LGPIOPin):  # type: ignore[misc]
    def output_with_state(self, state: bool) -> None:
        # gpiozero claims at level 0 and then writes, which switches an active-low relay on in between.
        lgpio.gpio_claim_output(self.factory._handle, self._number, int(state))

    def close(self) -> None:
        # gpiozero would leave an output floating. It stays driven at "off" instead.
        if self.factory._handle is not None and self.function == "input":
            super().close()


class GlitchFreeFactory(LGPIOFactory):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(_find_header_chip())
        self.pin_class = GlitchFreePin


def _find_header_chip() -> int:
    """Return the header's chip number, which varies by kernel; gpiozero's default may be another chip."""
    for chip in range(_MAX_CHIP_COUNT):
        try:
            handle = lgpio.gpiochip_open(chip)
        except lgpio.error:
            continue
        _status, _lines, _name, label = lgpio.gpio_get_chip_info(handle)
        lgpio.gpiochip_close(handle)
        if label in _HEADER_LABELS:
            return chip
    raise OSError(f"no chip that this user can open is labeled {' or '.join(_HEADER_LABELS)}")
