import pytest

from voxlatch.door.lock import LockState
from voxlatch.door.policy import Policy


@pytest.fixture
def lock_state():
    lock_state = LockState(Policy("front", "voice", pulse_s=3), 0, is_door_open=False)
    lock_state.unlock(0)
    return lock_state


@pytest.mark.parametrize("bounce_s", [0.05, 0.1, 0.4])
def test_contact_bounce_does_not_change_the_pulse(lock_state, bounce_s):
    for start_s in (0.6, 1.1):
        assert (
            lock_state.handle_door_opened(start_s) + lock_state.handle_door_closed(start_s + bounce_s) == []
        )
    assert (lock_state.is_unlocked(2.9), lock_state.is_unlocked(3)) == (True, False)


def test_closing_the_door_after_contact_bounce_still_relocks(lock_state):
    for opened_s, closed_s in [(0.6, 0.7), (1, 2)]:
        lock_state.handle_door_opened(opened_s)
        lock_state.handle_door_closed(closed_s)
    assert not lock_state.is_unlocked(2)
