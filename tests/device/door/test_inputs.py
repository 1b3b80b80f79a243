from voxlatch.door.inputs import Debouncer, Edge


def make_edges(*times_s):
    """Return edges of the exit button at `times_s`, alternately closing and opening."""
    return [Edge("exit_button", index % 2 == 0, time_s) for index, time_s in enumerate(times_s)]


def test_a_bouncing_press_between_two_polls_is_one_press():
    debounced_edges = Debouncer({"exit_button": False}).feed(
        make_edges(1, 1.002, 1.004, 1.08, 1.082, 1.085), 1.2
    )
    assert [edge.closed for edge in debounced_edges] == [True, False]


def test_a_spike_is_no_press():
    debouncer = Debouncer({"exit_button": False})
    spike = make_edges(1, 1.02)
    assert debouncer.feed(spike[:1], 1.01) + debouncer.feed(spike[1:], 2) == []


def test_a_button_held_at_the_start_is_no_press():
    assert Debouncer({"exit_button": True}).feed(make_edges(1), 2) == []
