"""The subscriber between a real Mosquitto and a real database, in-process and as the `serve` command."""

import json
import socket
import sqlite3
from contextlib import closing, suppress
from urllib.request import urlopen

import pytest
from msgspec.structs import replace
from sqlalchemy import func, select

from tests.attendance.harness import (
    AttendanceServer,
    ResendResponder,
    SubscriberThread,
    make_event,
    make_health,
    parse_csv,
    run_attendance,
    run_in_transaction,
    store_payloads,
)
from tests.harnesses.broker import Mosquitto, MqttObserver
from tests.harnesses.postgres import Postgres
from tests.harnesses.waiting import wait_until
from voxlatch.mqtt.connection import BrokerSettings
from voxlatch_attendance.ingest import subscriber as subscriber_module
from voxlatch_attendance.store import schema
from voxlatch_attendance.store.database import Database, update_site
from voxlatch_attendance.store.problems import read_open_problems, read_past_problems
from voxlatch_attendance.timekeeping.site import get_now_ms
from voxlatch_attendance.web.app import create_app
from voxlatch_attendance.web.security import RequestGuards
from voxlatch_attendance.web.server import DEFAULT_PORT

EVENT_TOPIC = "voxlatch/front/event"
HEALTH_TOPIC = "voxlatch/front/health"

pytestmark = pytest.mark.usefixtures("cached_templates")


def read_column(database, column):
    with database.connect() as connection:
        return sorted(connection.scalars(select(column)))


def wait_for_events(database, events):
    """Wait until `database` has as many events as `events`, and assert that they are the same ones."""
    event_count = func.count(schema.events.c.id)
    wait_until(lambda: read_column(database, event_count)[0] >= len(events), f"{len(events)} stored events")
    assert read_column(database, schema.events.c.id) == sorted(event["id"] for event in events)


def fetch_overview(server):
    with urlopen(server.url) as response:
        return response.read().decode()


def render_overview(database, subscriber):
    app = create_app(database, RequestGuards(None, ()), lambda: subscriber.error_message)
    return app.test_client().get("/").text


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_duplicates_and_invalid_messages_are_dropped(broker, sqlite, protocol):
    first, last = make_event(), make_event(seq=2)
    with (
        SubscriberThread(sqlite, broker.build_settings(protocol=protocol)) as subscriber,
        MqttObserver(broker.build_settings()) as door,
    ):
        for payload in (first, first, b"\xff", b"", "[]", "x" * 100_000, make_event(door="back"), last):
            door.publish(EVENT_TOPIC, payload)
        wait_for_events(sqlite, [first, last])
    assert subscriber.log.count("dropped a message") == 1  # the warning is rate-limited


def test_serve_creates_its_database_and_exits_cleanly_and_export_uses_the_local_zone(tmp_path, broker):
    path, event = tmp_path / "new" / "a.db", make_event("2026-03-02T08:15")
    with (
        AttendanceServer(tmp_path, broker.url, path, "--protocol", "3.1.1") as server,
        MqttObserver(broker.build_settings()) as door,
        Database(str(path)) as database,
    ):
        door.publish(EVENT_TOPIC, event)
        wait_for_events(database, [event])
    assert server.process.returncode == 0
    (row,) = parse_csv(run_attendance("export", "--db", path, TZ="Asia/Tokyo").stdout)
    assert (row["person"], row["first_seen"]) == ("Ada", "2026-03-02 17:15:00")


def test_events_that_overflowed_the_broker_queue_are_requested_from_the_door(broker, database):
    events = [make_event(epoch="one", seq=seq) for seq in range(1, 1801)]
    with SubscriberThread(database, broker.build_settings()):
        pass  # creates the persistent session
    with ResendResponder(broker.build_settings(), events) as door:
        for event in events[:-1]:
            door.client.publish(EVENT_TOPIC, json.dumps(event), 1)
        door.publish(HEALTH_TOPIC, make_health(last_seq=1800), retain=True)  # the only sign of the last event
        with SubscriberThread(database, broker.build_settings()):
            wait_for_events(database, events)
    assert max(last_seq for _, last_seq in door.requests) == 1800
    assert all(last_seq - first_seq < 500 for first_seq, last_seq in door.requests)


def test_the_subscriber_reconnects_after_the_broker_is_killed(broker, sqlite):
    events = [make_event(epoch="one", seq=seq) for seq in (1, 2, 3)]
    with SubscriberThread(sqlite, broker.build_settings()) as subscriber:
        broker.kill()
        wait_until(lambda: subscriber.error_message, "the connection error")
        assert "New events are not arriving" in render_overview(sqlite, subscriber)
        broker.start()
        with ResendResponder(broker.build_settings(), events) as door:
            door.publish(HEALTH_TOPIC, make_health(last_seq=3), retain=True)
            wait_for_events(sqlite, events)
        assert "New events are not arriving" not in render_overview(sqlite, subscriber)


def test_a_broker_outage_opens_no_door_problem(broker, sqlite, monkeypatch):
    def read_fake_clock():
        clock_reads.append(now_ms)
        return now_ms

    def read_problem_kinds():
        return [problem.kind for problem in run_in_transaction(sqlite, read_open_problems)]

    now_ms, clock_reads = get_now_ms(), []
    overdue_ms = 91_000  # just over three heartbeat intervals
    monkeypatch.setattr(subscriber_module, "get_now_ms", read_fake_clock)
    monkeypatch.setattr(subscriber_module, "REVIEW_INTERVAL_S", 0.1)
    store_payloads(sqlite, make_health(), now_ms=now_ms)
    with SubscriberThread(sqlite, broker.build_settings()) as subscriber:
        with MqttObserver(broker.build_settings()) as door:
            now_ms += overdue_ms
            wait_until(lambda: read_problem_kinds() == ["silent"], "the overdue heartbeat")
            door.publish(HEALTH_TOPIC, make_health())
            wait_until(lambda: read_problem_kinds() == [], "the next heartbeat")
            door.publish("voxlatch/back/availability", "offline")  # a broker sends last wills at shutdown
            wait_until(lambda: read_problem_kinds() == ["offline"], "the last will")
        broker.kill()
        wait_until(lambda: read_problem_kinds() == ["broker"], "the outage")
        now_ms += overdue_ms
        wait_until(lambda: clock_reads.count(now_ms) > 3, "several reviews of the overdue door")
        assert read_problem_kinds() == ["broker"]
        overview = render_overview(sqlite, subscriber)
        assert "New events are not arriving, since" in overview
        assert "Needs attention" not in overview
        broker.start()
        wait_until(lambda: read_problem_kinds() == [], "the reconnection")
    past_problems = run_in_transaction(sqlite, read_past_problems, 9)
    assert [problem.kind for problem in past_problems] == ["broker", "silent"]


def test_a_received_but_uncommitted_event_is_redelivered_after_a_kill(tmp_path, broker, sqlite):
    event = make_event()  # it has no epoch, so only the broker can redeliver it
    with (
        AttendanceServer(tmp_path, broker.url, sqlite.name) as server,
        MqttObserver(broker.build_settings(), "nothing") as door,
        closing(sqlite3.connect(sqlite.name, timeout=30)) as lock_holder,
    ):
        lock_holder.execute("BEGIN IMMEDIATE")
        door.publish(EVENT_TOPIC, event)
        door.publish(EVENT_TOPIC, "invalid")
        server.wait_for_log("dropped a message")  # so the event before it has been received too
        server.process.kill()
        server.process.wait()
    assert read_column(sqlite, schema.events.c.id) == []
    with SubscriberThread(sqlite, broker.build_settings()):
        wait_for_events(sqlite, [event])


@pytest.mark.release
def test_events_stay_queued_while_postgresql_is_down(broker):
    event = make_event()
    with (
        Postgres() as postgres,
        Database(postgres.create_database()) as database,
        SubscriberThread(database, broker.build_settings()) as subscriber,
        MqttObserver(broker.build_settings()) as door,
    ):
        postgres.stop()
        door.publish(EVENT_TOPIC, event)
        subscriber.wait_for_log("events stay queued until it is available")
        postgres.start()
        wait_for_events(database, [event])


def test_erased_events_are_not_requested_or_stored_again(broker, sqlite, run_command):
    names = ["Ada", "Bo", "Ada", "Bo"]
    events = [make_event(speaker=name, epoch="one", seq=seq) for seq, name in enumerate(names, 1)]
    store_payloads(sqlite, *events[:2])
    assert run_command("erase", "ada", "--db", sqlite.name, "--yes").startswith(b"Events erased: 1.")
    with (
        ResendResponder(broker.build_settings(), events) as door,
        SubscriberThread(sqlite, broker.build_settings()),
    ):
        door.publish(HEALTH_TOPIC, make_health(last_seq=4), retain=True)
        wait_for_events(sqlite, events[1::2])
    assert set(door.requests) == {(3, 4)}


def test_serve_refreshes_summaries_at_startup_and_after_new_events(tmp_path, broker, sqlite):
    store_payloads(sqlite, make_event())
    with AttendanceServer(tmp_path, broker.url, sqlite.name), MqttObserver(broker.build_settings()) as door:
        assert set(read_column(sqlite, schema.summaries.c.person)) == {"ada"}
        door.publish(EVENT_TOPIC, make_event(speaker="Bo"))
        wait_until(
            lambda: set(read_column(sqlite, schema.summaries.c.person)) == {"ada", "bo"}, "the new summary"
        )


def test_retention_is_applied_at_startup(broker, sqlite):
    recent_event = make_event()
    store_payloads(sqlite, make_event("2020-01-01T08:00"), recent_event)
    run_in_transaction(sqlite, update_site, keep_days=30)
    with SubscriberThread(sqlite, broker.build_settings()) as subscriber:
        subscriber.wait_for_log("older than the retention period")
    assert read_column(sqlite, schema.events.c.id) == [recent_event["id"]]


def test_tls_is_verified_and_the_password_can_be_a_systemd_credential(tmp_path, sqlite):
    event = make_event()
    (tmp_path / "mqtt-password").write_text("right\n")
    with Mosquitto(tmp_path, tls=True, users={"attendance": "right", "front": "door"}) as broker:
        settings = broker.build_settings("attendance")
        with SubscriberThread(sqlite, replace(settings, ca_file=None), ready_message="is not trusted"):
            pass
        wrong_password = replace(settings, password_file=broker.get_password_file("front"))
        with SubscriberThread(sqlite, wrong_password, ready_message="refused the login"):
            pass
        options = "--username", "attendance", "--ca-file", broker.ca_file
        with (
            AttendanceServer(
                tmp_path, broker.url, sqlite.name, *options, CREDENTIALS_DIRECTORY=str(tmp_path)
            ),
            MqttObserver(broker.build_settings("front")) as door,
        ):
            door.publish(EVENT_TOPIC, event)
            wait_for_events(sqlite, [event])


def test_a_login_timeout_is_logged(sqlite, monkeypatch):
    monkeypatch.setattr(subscriber_module, "LOGIN_TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_broker:
        settings = BrokerSettings(f"mqtt://127.0.0.1:{unresponsive_broker.getsockname()[1]}")
        with SubscriberThread(sqlite, settings, ready_message="has not answered") as subscriber:
            assert "--protocol 3.1.1" in render_overview(sqlite, subscriber)


def test_a_resend_request_that_the_acl_denies_is_logged(tmp_path, sqlite):
    store_payloads(sqlite, make_health(last_seq=5))
    with (
        Mosquitto(tmp_path, acl="topic read voxlatch/#\n") as broker,
        SubscriberThread(sqlite, broker.build_settings()) as subscriber,
    ):
        subscriber.wait_for_log("denied a request on voxlatch/+/resend")


def test_serve_falls_back_to_a_free_port_and_shows_broker_errors_there(tmp_path, broker, sqlite):
    with socket.socket() as port_holder:
        with suppress(OSError):  # the port is already in use, which has the same effect
            port_holder.bind(("127.0.0.1", DEFAULT_PORT))
            port_holder.listen()
        with AttendanceServer(tmp_path, broker.url, sqlite.name, listen=None) as server:
            assert server.url.startswith("http://127.0.0.1:")
            assert "Latest events" in fetch_overview(server)
            broker.kill()
            wait_until(lambda: "New events are not arriving" in fetch_overview(server), "the warning")
