from datetime import UTC, datetime, timedelta

import pytest

from voxlatch.daemon.retry_statistics import find_frequent_retries


def make_daily_events(*visits):
    """Return the events of `visits`, one visit a day, with its events ten seconds apart."""
    start = datetime(2027, 3, 1, tzinfo=UTC)
    return [
        event | {"time": (start + timedelta(days=day, seconds=10 * index)).isoformat()}
        for day, visit in enumerate(visits)
        for index, event in enumerate(visit)
    ]


def make_entry(name="Ada", reason="challenge", **details):
    return {"event_type": "granted", "speaker": name, "reason": reason, **details}


def make_denial(reason="stranger", **details):
    return {"event_type": "denied", "speaker": None, "reason": reason, **details}


ADA_DENIAL, ANONYMOUS_DENIAL = make_denial(resembles="Ada", rounds=1), make_denial(rounds=1)


def test_a_member_who_is_always_rejected_is_listed_after_one_visit():
    (statistics,) = find_frequent_retries(make_daily_events([ADA_DENIAL] * 4 + [make_entry("Bo", rounds=1)]))
    assert (statistics.name, statistics.visits, statistics.entries, statistics.refusals) == ("Ada", 1, 0, 4)


def test_each_round_counts_as_an_attempt_and_the_most_failures_sort_first():
    statistics = find_frequent_retries(
        make_daily_events(*[[make_entry("Bo", rounds=2), make_entry(rounds=3)]] * 3)
    )
    assert [(result.name, result.hard_visits, result.tries) for result in statistics] == [
        ("Ada", 3, 9),
        ("Bo", 3, 6),
    ]


def test_anonymous_failures_are_attributed_to_the_next_pin_holder():
    (statistics,) = find_frequent_retries(
        make_daily_events([ANONYMOUS_DENIAL] * 5, [ANONYMOUS_DENIAL] * 3 + [make_entry(reason="pin")])
    )
    assert (statistics.name, statistics.entries, statistics.refusals) == ("Ada", 0, 3)


@pytest.mark.parametrize(
    "visits",
    [
        [[ADA_DENIAL, make_entry()]],
        [[ADA_DENIAL] * 5, [make_entry()], [make_entry()]],
        [[ADA_DENIAL] * 3] * 20 + [[make_entry()]] * 6,
        [[make_denial(), make_denial("no_phrase", resembles="Ada")] * 5 + [make_entry()]] * 5,
        [[make_denial("outside_hours", rounds=1), make_denial("wrong_pin")] * 5 + [make_entry()]] * 5,
        [[make_entry(reason="card")]] * 9,
    ],
    ids=["one retry", "one bad visit", "recovered", "background speech", "other denials", "card only"],
)
def test_occasional_old_and_unrelated_failures_are_not_listed(visits):
    assert find_frequent_retries(make_daily_events(*visits)) == []


@pytest.mark.parametrize(
    ("details", "advice"),
    [({}, "voxlatch record"), ({"noisy": True}, "closer"), ({"reason": "expired"}, "after the beep")],
)
def test_the_advice_is_for_the_most_frequent_cause(details, advice):
    (statistics,) = find_frequent_retries(make_daily_events([ADA_DENIAL] + [ADA_DENIAL | details] * 2))
    assert advice in statistics.advice
