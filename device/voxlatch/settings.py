"""The schema of `door.toml`. An unknown key or an invalid value stops the daemon before it claims a pin."""

from contextlib import suppress
from os.path import realpath
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta, Struct
from msgspec.structs import astuple

from voxlatch.door.credential_input import Credential
from voxlatch.door.policy import KeypadRole, Policy, UnlockOn
from voxlatch.errors import VoxlatchError
from voxlatch.roster import toml_file
from voxlatch.roster.rules import ANY, DOOR_NAME_PATTERN

Pin = Annotated[int, Meta(ge=2, le=27)]  # BCM numbering; 0 and 1 are reserved for HATs
DeviceName = Annotated[str, Meta(pattern=r"\S")]
RateHz = Annotated[int, Meta(ge=16_000, le=192_000)]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class RelayWiring(Struct, frozen=True):
    pin: Pin
    active_high: bool


class Lock(RelayWiring, frozen=True, forbid_unknown_fields=True):
    unlock_on: UnlockOn
    seconds: Annotated[float, Meta(ge=0.1, le=60)] = Policy.pulse_s


class Pins(_Table, frozen=True):
    talk_button: Pin | None = None
    exit_button: Pin | None = None
    contact: Pin | None = None
    led: Pin | None = None
    buzzer: Pin | None = None


class Microphone(_Table, frozen=True):
    device: Annotated[str, Meta(min_length=1)] | None = None
    rate_hz: RateHz | None = None
    muted_after_s: Annotated[float, Meta(ge=1, le=1e6)] = 30


class Loudspeaker(_Table, frozen=True):
    device: Annotated[str, Meta(min_length=1)]
    rate_hz: RateHz | None = None
    language: Path | None = None
    digits: Path | None = None  # the key of `language` in release 0.1.0

    def __post_init__(self) -> None:
        if self.language and self.digits:
            raise ValueError("digits is the earlier name of language; keep one")

    @property
    def prompt_directory(self) -> Path | None:
        return self.language or self.digits


class Keypad(_Table, frozen=True):
    role: KeypadRole
    device: DeviceName | None = None
    card_reader: DeviceName | None = None

    def __post_init__(self) -> None:
        if not self.devices:
            raise ValueError("name a device for PINs, a card_reader, or both")

    @property
    def devices(self) -> dict[Credential, str]:
        patterns: dict[Credential, str | None] = {"pin": self.device, "card": self.card_reader}
        return {kind: name.strip() for kind, name in patterns.items() if name}


class Limits(_Table, frozen=True):
    failures: Annotated[int, Meta(ge=1, le=100_000)] = Policy.failures
    wait_s: Annotated[float, Meta(ge=1, le=3600)] = Policy.wait_s
    answer_s: Annotated[float, Meta(ge=3, le=20)] = Policy.answer_s
    held_open_s: Annotated[float, Meta(ge=1, le=86_400)] = Policy.held_open_s
    forced_alarm: bool = Policy.forced_alarm
    journal_events: Annotated[int, Meta(ge=100, le=10_000_000)] = 100_000


class BrokerSettings(_Table, frozen=True):
    url: str
    username: str | None = None
    password_file: Path | None = None  # else the systemd credential `mqtt-password`
    ca_file: Path | None = None  # else the system's certificate authorities
    protocol: Literal["5", "3.1.1"] = "5"

    @property
    def tls(self) -> bool:
        return self.url.strip().lower().startswith("mqtts:")


class Mqtt(BrokerSettings, frozen=True):
    health_s: Annotated[float, Meta(ge=1, le=3600)] = 30
    home_assistant: bool = True
    remote_unlock: bool = False
    remote_lockdown: bool = False


class Settings(_Table, frozen=True):
    name: str
    roster: Path
    state: Path
    time_zone: str | None = None
    clock: Literal["network", "module"] = "network"
    direction: Literal["in", "out"] | None = None
    arithmetic: Literal["float", "fixed"] = "float"
    learn: bool = True
    lock: Lock | None = None
    pins: Pins = Pins()
    microphone: Microphone = Microphone()
    loudspeaker: Loudspeaker | None = None
    keypad: Keypad | None = None
    limits: Limits = Limits()
    mqtt: Mqtt | None = None

    def __post_init__(self) -> None:
        if not DOOR_NAME_PATTERN.fullmatch(self.name) or self.name.lower() == ANY:
            raise ValueError(f"the name {self.name!r} is invalid; use up to 64 of A-Z, a-z, 0-9, - and _")
        if Path(realpath(self.state)).is_relative_to(realpath(self.roster)):
            raise ValueError(
                "state is inside the roster directory, which a push replaces; choose another directory"
            )
        if duplicate_pins := [pin for pin in self.used_pins if self.used_pins.count(pin) > 1]:
            raise ValueError(
                f"GPIO pin {duplicate_pins[0]} is assigned more than once; "
                "use distinct pins in [lock] and [pins]"
            )
        if self.policy.unlock_on == "challenge" and not self.loudspeaker:
            raise ValueError("a challenge door needs a loudspeaker; add [loudspeaker] with its device")
        has_remote_commands = self.policy.remote_unlock or self.policy.remote_lockdown
        if not self.lock and (has_remote_commands or self.pins.exit_button):
            raise ValueError("an exit button and remote commands need a [lock]")
        if has_remote_commands and self.mqtt and self.mqtt.protocol != "5":
            raise ValueError('remote commands need protocol = "5", which alone shows that one is retained')
        try:
            _ = self.zone
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f'unknown time_zone {self.time_zone!r}; write it like "Europe/Berlin"') from None

    @property
    def used_pins(self) -> list[int]:
        return [pin for pin in (self.lock.pin if self.lock else None, *astuple(self.pins)) if pin]

    @property
    def zone(self) -> ZoneInfo | None:
        """The configured time zone, or None for the system's."""
        return None if self.time_zone is None else ZoneInfo(self.time_zone)

    @property
    def policy(self) -> Policy:
        return Policy(
            name=self.name,
            unlock_on=self.lock.unlock_on if self.lock else None,
            pulse_s=self.lock.seconds if self.lock else 0,
            talk_button=self.pins.talk_button is not None,
            keypad=self.keypad.role if self.keypad else None,
            failures=self.limits.failures,
            wait_s=self.limits.wait_s,
            answer_s=self.limits.answer_s,
            held_open_s=self.limits.held_open_s,
            forced_alarm=self.limits.forced_alarm,
            remote_unlock=bool(self.mqtt and self.mqtt.remote_unlock),
            remote_lockdown=bool(self.mqtt and self.mqtt.remote_lockdown),
        )


class _StateSettings(Struct):
    state: Path


class _RelaySettings(Struct):
    lock: RelayWiring | None = None


def read_settings(path: Path) -> Settings:
    return toml_file.read_toml(path, Settings)


def read_relock_settings(path: Path) -> tuple[Path | None, RelayWiring | None]:
    """Return only the state directory and relay wiring, so that no other invalid setting blocks relocking."""
    state_directory = None
    with suppress(VoxlatchError):
        state_directory = toml_file.read_toml(path, _StateSettings).state
    return state_directory, toml_file.read_toml(path, _RelaySettings).lock
