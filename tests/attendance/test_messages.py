import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from tests.attendance.harness import make_event, make_health, store_payloads
from voxlatch.mqtt.schema import EventMessage, HealthMessage, build_event_payload, build_health_payload
from voxlatch_attendance.messages import Availability, InvalidMessageError, decode_message
from voxlatch_attendance.store import csv_export
from voxlatch_attendance.store.doors import read_doors
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.timekeeping.site import Period, get_now_ms


@pytest.mark.parametrize(
    "change",
    [
        {"door": "back"},
        {"id": ""},
        {"id": "a\x00"},
        {"seq": -1},
        {"seq": 2**64},
        {"time": "2026-03-02T08:00:00"},
        {"time": "9999-12-31T23:59:59-12:00"},
        {"speaker": "a" * 201},
        {"speaker": "\ud800"},
        {"speaker": ["Ada"]},
        {"speaker": "\ufdfa" * 200},
        {"reason": "\x00"},
        {"direction": "up"},
        {"padding": "x" * 70_000},
    ],
    ids=lambda change: ascii(change)[:40],
)
def test_an_event_that_violates_the_schema_is_rejected(change):
    with pytest.raises(InvalidMessageError):
        decode_message("voxlatch/front/event", json.dumps(make_event() | change).encode())


@pytest.mark.parametrize("kind", ["event", "health", "availability"])
@pytest.mark.parametrize(
    "payload", [b"\xff", b"null", b'{"a":' + b"[" * 60_000], ids=["bytes", "null", "deep"]
)
def test_a_malformed_payload_is_rejected(kind, payload):
    with pytest.raises(InvalidMessageError):
        decode_message(f"voxlatch/front/{kind}", payload)


@pytest.mark.parametrize("detail", [{"resembles": "a" * 201}, {"resembles": ["Ada"]}, {"rounds": "two"}])
def test_an_invalid_detail_is_dropped_and_the_event_is_kept(detail):
    decoded = decode_message("voxlatch/front/event", json.dumps(make_event() | detail).encode())
    assert (decoded.speaker, decoded.resembles, decoded.rounds) == ("Ada", None, None)


def test_an_event_payload_keeps_its_wire_format_and_decodes_to_the_same_fields():
    time = datetime(2027, 1, 2, 9, 15, 3, 120_000, ZoneInfo("Europe/Berlin"))
    message = EventMessage("a", time, "front", "denied", reason="stranger", direction="in")
    payload = json.dumps(build_event_payload(message, {"rounds": 2, "digits": "0427"}))
    assert payload == (
        '{"id": "a", "time": "2027-01-02T08:15:03.120+00:00", "door": "front", "event_type": "denied", '
        '"speaker": null, "score": null, "reason": "stranger", "clock_trusted": true, "direction": "in", '
        '"rounds": 2, "digits": "0427"}'
    )
    assert asdict(decode_message("voxlatch/front/event", payload.encode())) == asdict(message) | {"rounds": 2}


def test_a_health_payload_has_only_the_given_fields_and_they_must_be_in_the_schema():
    time, state = datetime(2027, 1, 2, tzinfo=UTC), {"door": "front", "keypad": None, "people": 3}
    payload = build_health_payload(state, time, 30)
    assert payload == state | {"time": "2027-01-02T00:00:00.000+00:00", "interval_s": 30}
    heartbeat = decode_message("voxlatch/front/health", json.dumps(payload).encode())
    assert heartbeat.health == HealthMessage("front", time, 30, people=3)
    with pytest.raises(TypeError):
        build_health_payload(state | {"undeclared": 1}, time, 30)


@pytest.mark.parametrize("fields", [{}, {"event_type": "future_type", "future_field": [1]}])
def test_an_event_of_an_older_or_newer_door_is_accepted(fields):
    payload = {"id": "a", "time": "2027-01-02T08:15:03Z", "door": "front", "event_type": "granted"} | fields
    event = decode_message("voxlatch/front/event", json.dumps(payload).encode())
    assert (event.event_type, event.clock_trusted) == (payload["event_type"], True)


def test_availability_is_decoded_from_plain_text():
    assert decode_message("voxlatch/front/availability", b"offline") == Availability("front", False)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    st.sampled_from([make_event, make_health]),
    st.sampled_from(
        sorted(
            {
                *make_event(),
                *make_health(),
                "direction",
                "people",
                "lock",
                "resembles",
                "rounds",
                "run",
                "monotonic_s",
            }
        )
    ),
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.datetimes().map(lambda time: f"{time}Z"),
)
def test_every_valid_message_can_be_stored_and_exported(database, make_payload, field, value):
    try:
        store_payloads(database, make_payload(epoch="one", run="r", monotonic_s=1) | {field: value})
    except InvalidMessageError:
        return  # the database is unchanged
    with database.connect() as connection:
        sheets = (
            sheet(Reports(connection, get_now_ms()), Period(), None) for sheet in csv_export.SHEETS.values()
        )
        assert all(b"".join(csv_export.encode_csv(rows)) for rows in sheets)
        assert all(door.lost_count >= 0 for door in read_doors(connection))
