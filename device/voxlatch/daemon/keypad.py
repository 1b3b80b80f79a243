"""Resolving codes to their holders on the keypad's dispatch thread, so that no code leaves that thread."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from voxlatch.door.credential_input import Credential
from voxlatch.errors import VoxlatchError
from voxlatch.roster.manifest import Person
from voxlatch.settings import Keypad

if TYPE_CHECKING:
    from voxlatch.hardware.keypad import KeypadReader


def open_keypad(
    keypad: Keypad,
    get_people: Callable[[], Sequence[Person]],
    on_holder: Callable[[Credential, str | None], None],
) -> "KeypadReader":
    """Return a reader that calls `on_holder`. Imports are lazy, as only a door with a keypad needs them."""
    try:
        from voxlatch.hardware.keypad import KeypadReader
    except ImportError:
        raise VoxlatchError(
            "a keypad needs python-evdev, on Linux; run deploy/install.sh again, or `pip install '.[keypad]'`"
        ) from None
    from voxlatch.roster.credentials import find_holder

    return KeypadReader(
        keypad.devices, lambda kind, code: on_holder(kind, find_holder(get_people(), kind, code))
    )


def find_credential_warnings(people: Sequence[Person], keypad: Keypad | None) -> list[str]:
    """Return warnings about those of `people` who lack a factor that this door requires."""
    is_two_factor, kinds = bool(keypad and keypad.role == "claims"), keypad.devices if keypad else ()
    names_by_problem: dict[str, list[str]] = {}
    for person in people:
        has_code = any(getattr(person, kind) for kind in kinds)
        if not has_code and (is_two_factor or not person.voice):
            names_by_problem.setdefault("no PIN or card that this door reads", []).append(person.name)
        elif is_two_factor and not person.voice:
            names_by_problem.setdefault("no voice for the second factor", []).append(person.name)
    return [f"{problem}, so refused here: {', '.join(names)}" for problem, names in names_by_problem.items()]
