from hypothesis import given
from hypothesis import strategies as st

from voxlatch_attendance.ingest.resend import ResendScheduler
from voxlatch_attendance.store.sequence_gaps import JournalProgress


def make_journal(last_seq, received=(), door="front", first_seq=1):
    journal = JournalProgress(door, "one", first_seq, last_seq)
    for seq in received:
        journal.mark_received(seq)
    return journal


def get_due_ranges(scheduler, journals, now_s):
    requests = scheduler.iterate_due_requests(journals, now_s)
    return [(request.first_seq, request.last_seq) for _, request in requests]


@given(st.lists(st.integers(1, 30)), st.integers(0, 35), st.integers(1, 35))
def test_journal_progress_matches_a_set_of_sequence_numbers(received, last_seq, first_seq):
    journal = make_journal(last_seq, received, first_seq=first_seq)
    expected = set(range(first_seq, max([last_seq, *received]) + 1)) - set(received)
    assert {
        seq for first, last in journal.find_fetchable_ranges() for seq in range(first, last + 1)
    } == expected
    assert {seq for seq in range(40) if journal.has_received(seq)} == set(received)
    assert len(journal.received) == sum(seq - 1 not in received for seq in set(received))


def test_a_gap_that_closes_within_the_grace_period_is_not_requested():
    scheduler = ResendScheduler()
    assert get_due_ranges(scheduler, [make_journal(1)], 10) == []
    assert get_due_ranges(scheduler, [make_journal(1, [1])], 12) == []


def test_a_long_gap_is_requested_in_chunks_without_delay():
    scheduler = ResendScheduler()
    get_due_ranges(scheduler, [make_journal(700)], 10)
    assert get_due_ranges(scheduler, [make_journal(700)], 11) == [(1, 500)]
    assert get_due_ranges(scheduler, [make_journal(700, range(1, 300))], 11.1) == []
    assert get_due_ranges(scheduler, [make_journal(700, range(1, 501))], 11.2) == [(501, 700)]


def test_an_unresponsive_door_gets_one_request_per_minute_cycling_through_its_gaps():
    scheduler, journal_with_gaps = ResendScheduler(), make_journal(3, [2])
    requests = [
        seq_range
        for now_s in range(3600)
        for seq_range in get_due_ranges(scheduler, [journal_with_gaps], now_s)
    ]
    assert 60 <= len(requests) <= 66
    assert requests[:3] == [(1, 1), (3, 3), (1, 1)]


def test_requests_reach_every_door_without_exceeding_the_broker_queue():
    scheduler, journals = ResendScheduler(), [make_journal(5000, door=str(number)) for number in range(20)]
    rounds = [list(scheduler.iterate_due_requests(journals, now_s)) for now_s in range(10, 45)]
    assert max(map(len, rounds)) == 2
    assert len({door for requests in rounds for door, _ in requests}) == 20
