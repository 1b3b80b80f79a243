"""Delivery of events from the outbox to the broker, against a real Mosquitto and real file systems."""

import json
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec.structs import asdict

from tests.harnesses.broker import Mosquitto, MqttObserver
from tests.harnesses.damage import zero_sector
from tests.harnesses.disk import TmpfsDisk
from tests.harnesses.waiting import wait_until
from voxlatch.daemon import failover_journal
from voxlatch.daemon import outbox as outbox_module
from voxlatch.daemon.journal import Journal
from voxlatch.daemon.outbox import Outbox
from voxlatch.daemon.state import load_door_state
from voxlatch.door.events import Event, Prompt, Timestamp
from voxlatch.door.state_machine import PersistentDoorState
from voxlatch.mqtt import publisher
from voxlatch.mqtt.connection import Connection
from voxlatch.settings import Limits, Mqtt, Settings

EVENT, REPLAY, HEALTH = (f"voxlatch/front/{suffix}" for suffix in ("event", "replay", "health"))
AVAILABILITY, RESEND, COMMAND = (
    f"voxlatch/front/{suffix}" for suffix in ("availability", "resend", "command")
)
DISCOVERY = "homeassistant/device/voxlatch/front/config"


@pytest.fixture
def start_outbox(tmp_path, stack, monkeypatch):
    monkeypatch.setattr(failover_journal, "RETRY_S", 0.1)

    def start_outbox(broker_settings, capacity=10_000, **mqtt):
        mqtt = Mqtt(**asdict(broker_settings), **mqtt) if broker_settings else None
        settings = Settings(
            "front", Path("roster"), tmp_path / "state", mqtt=mqtt, limits=Limits(journal_events=capacity)
        )
        outbox = Outbox(
            settings,
            lambda: Timestamp(0, datetime.now(UTC), True),
            PersistentDoorState(),
            block_when_full=False,
        )
        outbox.thread.start()
        stack.callback(outbox.close, 0)
        return outbox

    return start_outbox


def submit_grants(outbox, numbers):
    for number in numbers:
        outbox.submit_item(Event("granted", "voice", f"{number}", 6.25))


def get_grant_numbers(events):
    return [int(event["speaker"]) for event in events if event["event_type"] == "granted"]


def get_other_events(events):
    return [(event["event_type"], event["reason"]) for event in events if event["event_type"] != "granted"]


def wait_for_messages(observer, count, topic=EVENT):
    wait_until(lambda: len(observer.get_payloads(topic)) >= count, f"{count} messages on {topic}")
    return observer.get_json_payloads(topic)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_an_event_is_printed_and_published_with_the_documented_fields(
    start_outbox, broker, observer, protocol, capfd
):
    outbox = start_outbox(broker.build_settings(protocol=protocol))
    submit_grants(outbox, [7])
    outbox.close(5)
    (event,) = wait_for_messages(observer, 1)
    assert json.loads(capfd.readouterr().out) == event
    assert (
        event.items() >= {"seq": 1, "door": "front", "speaker": "7", "score": 6.25, "reason": "voice"}.items()
    )
    assert datetime.fromisoformat(event["time"]).tzinfo == UTC
    assert [message.qos for message in observer.messages if message.topic == EVENT] == [1]
    with MqttObserver(broker.build_settings()) as late_observer:
        assert wait_until(lambda: late_observer.get_payloads(AVAILABILITY)) == ["offline"]
        assert wait_until(lambda: late_observer.get_json_payloads(HEALTH))[0]["last_seq"] == 1
        assert late_observer.get_payloads(EVENT) == []


def test_events_of_an_outage_and_a_restart_arrive_once_and_in_order(start_outbox, broker, stack):
    first = start_outbox(broker.build_settings())
    wait_until(lambda: first.get_delivery_status()["broker"] == "ok")
    broker.kill()
    submit_grants(first, range(100))
    first.close(0)
    broker.start()
    observer = stack.enter_context(MqttObserver(broker.build_settings()))
    second = start_outbox(broker.build_settings())
    submit_grants(second, range(100, 150))
    second.close(10)
    submit_grants(start_outbox(broker.build_settings()), [150])
    events = wait_for_messages(observer, 151)
    assert get_grant_numbers(events) == list(range(151))
    assert [event["seq"] for event in events] == list(range(1, 152))


def test_a_reconnection_duplicates_no_event(start_outbox, broker, stack):
    outbox = start_outbox(broker.build_settings())
    wait_until(lambda: outbox.get_delivery_status()["broker"] == "ok")
    broker.kill()
    submit_grants(outbox, range(30))
    broker.start()
    observer = stack.enter_context(MqttObserver(broker.build_settings()))
    wait_until(lambda: outbox.get_delivery_status() == {"broker": "ok", "undelivered": 0})
    submit_grants(outbox, [30])
    wait_until(lambda: 30 in get_grant_numbers(observer.get_json_payloads(EVENT)))
    assert (
        get_grant_numbers(observer.get_json_payloads(EVENT))
        == list(range(31))[-len(observer.get_payloads(EVENT)) :]
    )


def test_a_gap_is_resent_unchanged_up_to_the_limit_and_invalid_requests_are_ignored(
    start_outbox, broker, observer
):
    submit_grants(start_outbox(broker.build_settings()), range(700))
    events = wait_for_messages(observer, 700)
    request = {"epoch": events[0]["epoch"], "first_seq": 11, "last_seq": 10**15}
    for invalid_payload in [
        b"\xff",
        "[]",
        request | {"epoch": "other"},
        request | {"first_seq": 2**80},
        "[" * 900,
    ]:
        observer.publish(RESEND, invalid_payload)
    observer.publish(RESEND, request)
    observer.publish(RESEND, request | {"first_seq": 700})
    assert wait_for_messages(observer, 501, REPLAY) == [*events[10:510], events[699]]


def test_a_denied_publish_is_logged_and_its_events_are_retried(
    start_outbox, tmp_path, stack, caplog, monkeypatch
):
    monkeypatch.setattr(publisher, "DENIED_RETRY_S", 0.1)
    broker = stack.enter_context(Mosquitto(tmp_path, acl="topic read #\n"))
    observer = stack.enter_context(MqttObserver(broker.build_settings()))
    outbox = start_outbox(broker.build_settings())
    submit_grants(outbox, range(30))
    wait_until(lambda: f"denied a publish to {EVENT}" in caplog.text)
    assert outbox.get_delivery_status()["undelivered"] == 30
    broker.set_acl("topic readwrite #\n")
    # Events that are in flight when the ACL changes may arrive early, and then again in order.
    wait_until(lambda: get_grant_numbers(observer.get_json_payloads(EVENT))[-30:] == list(range(30)))


def test_a_journal_overflow_is_reported_with_the_number_of_lost_events(start_outbox, broker, tmp_path):
    broker.kill()
    outbox = start_outbox(broker.build_settings(), capacity=100)
    submit_grants(outbox, range(250))
    wait_until(lambda: outbox.get_health()["last_seq"] == 251)
    broker.start()
    wait_until(
        lambda: outbox.get_health()["last_seq"] == 252 and not outbox.get_delivery_status()["undelivered"]
    )
    (_, body), *_ = Journal(tmp_path / "state" / failover_journal.JOURNAL_FILE, 100).read(252, 252)
    assert json.loads(body).items() >= {"reason": "journal_overflow", "lost": 151}.items()


def test_on_a_full_disk_events_continue_under_another_epoch(start_outbox, broker, observer, tmp_path, stack):
    disk = stack.enter_context(TmpfsDisk(tmp_path / "state"))
    outbox = start_outbox(broker.build_settings())
    submit_grants(outbox, [0])
    wait_for_messages(observer, 1)
    disk.fill()
    submit_grants(outbox, [1, 2])
    wait_for_messages(observer, 4)
    wait_until(lambda: observer.get_json_payloads(HEALTH)[-1]["journal"] == "full")
    disk.free()
    time.sleep(failover_journal.RETRY_S)
    submit_grants(outbox, [3])
    events = wait_for_messages(observer, 6)
    assert (get_grant_numbers(events), get_other_events(events)) == (
        [0, 1, 2, 3],
        [("fault", "journal"), ("recovered", "journal")],
    )
    assert len({(event["epoch"], event["seq"]) for event in events}) == 6
    assert events[0]["epoch"] == events[-1]["epoch"] != events[2]["epoch"]


def test_events_buffered_in_memory_are_stored_when_the_disk_is_writable_again(start_outbox, tmp_path, stack):
    disk = stack.enter_context(TmpfsDisk(tmp_path / "state"))
    start_outbox(None).close(0)
    disk.remount("ro")
    outbox = start_outbox(None)
    submit_grants(outbox, [0, 1])
    wait_until(lambda: outbox.get_health()["last_seq"] == 3 and outbox.get_health()["journal"] != "ok")
    disk.remount("rw")
    wait_until(lambda: outbox.get_health()["journal"] == "ok")
    stored = Journal(disk.directory / failover_journal.JOURNAL_FILE, 99).read(1, 99)
    assert get_grant_numbers(json.loads(body) for _, body in stored) == [0, 1]


def test_a_damaged_journal_is_renamed_and_reported(start_outbox, broker, observer, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / failover_journal.JOURNAL_FILE).write_bytes(b"corrupt!" * 999)
    submit_grants(start_outbox(broker.build_settings()), [0])
    events = wait_for_messages(observer, 3)
    assert (get_grant_numbers(events), get_other_events(events)) == (
        [0],
        [("fault", "journal"), ("recovered", "journal")],
    )
    assert (tmp_path / "state" / f"damaged-{failover_journal.JOURNAL_FILE}").exists()


def test_a_hung_disk_never_blocks_the_door_and_dropped_events_are_counted(
    start_outbox, broker, observer, monkeypatch
):
    disk_recovered, append = threading.Event(), Journal.append
    monkeypatch.setattr(outbox_module, "QUEUE_CAPACITY", 10)
    monkeypatch.setattr(Journal, "append", lambda *arguments: disk_recovered.wait() and append(*arguments))
    submit_grants(start_outbox(broker.build_settings()), range(50))
    disk_recovered.set()
    wait_until(
        lambda: (
            len(get_grant_numbers(events := observer.get_json_payloads(EVENT)))
            + sum(event.get("lost", 0) for event in events)
            == 50
        )
    )
    assert ("fault", "events_dropped") in get_other_events(observer.get_json_payloads(EVENT))


def test_events_under_an_unset_clock_can_be_dated_from_the_clock_recovery_event(tmp_path, stack):
    timestamps = [Timestamp(100, datetime(2026, 3, 2, 16, 10, tzinfo=UTC), False)]
    outbox = Outbox(
        Settings("front", Path("roster"), tmp_path),
        lambda: timestamps[-1],
        PersistentDoorState(),
        block_when_full=False,
    )
    outbox.thread.start()
    stack.callback(outbox.close, 0)
    submit_grants(outbox, [0])
    wait_until(lambda: outbox.get_health()["last_seq"] == 1)
    timestamps.append(Timestamp(160.5, datetime(2026, 3, 3, 8, 1, tzinfo=UTC), True))
    wait_until(lambda: outbox.get_health()["last_seq"] == 2)
    submit_grants(outbox, [1])
    outbox.close(5)
    unset, clock_set, later = (
        json.loads(body) for _, body in Journal(tmp_path / failover_journal.JOURNAL_FILE, 9).read(1, 9)
    )
    assert (unset["clock_trusted"], unset["monotonic_s"], unset["run"]) == (False, 100, clock_set["run"])
    assert get_other_events([clock_set]) == [("recovered", "clock")]
    assert (clock_set["time"], clock_set["monotonic_s"]) == ("2026-03-03T08:01:00.000+00:00", 160.5)
    assert "run" not in later


def test_a_prompt_is_published_but_not_journaled(start_outbox, broker, observer):
    outbox = start_outbox(broker.build_settings())
    wait_until(lambda: observer.get_payloads(AVAILABILITY))
    outbox.submit_item(Prompt("0427"))
    assert wait_for_messages(observer, 1, "voxlatch/front/prompt")[0]["digits"] == "0427"
    assert outbox.get_health()["last_seq"] == 0


def test_discovery_is_repeated_when_home_assistant_starts(start_outbox, broker, observer):
    start_outbox(broker.build_settings())
    wait_for_messages(observer, 2, DISCOVERY)
    observer.publish("homeassistant/status", "online")
    components = wait_for_messages(observer, 4, DISCOVERY)[3]["components"]
    assert not [component for component in components.values() if "command_topic" in component]


def test_a_disabled_entity_is_published_with_only_its_platform_and_then_omitted(
    start_outbox, broker, observer
):
    start_outbox(broker.build_settings())
    removal, final = (config["components"] for config in wait_for_messages(observer, 2, DISCOVERY))
    assert (removal["unlock"], removal["lockdown"]) == ({"platform": "button"}, {"platform": "switch"})
    assert final == {key: component for key, component in removal.items() if len(component) > 1}


def test_disabling_home_assistant_removes_the_device(start_outbox, broker, observer):
    first_outbox = start_outbox(broker.build_settings())
    wait_for_messages(observer, 2, DISCOVERY)
    first_outbox.close(1)
    start_outbox(broker.build_settings(), home_assistant=False)
    wait_until(lambda: observer.get_payloads(DISCOVERY)[-1] == "", "the withdrawal")


def test_a_lockdown_is_saved_and_survives_damage_to_its_file(start_outbox, tmp_path):
    outbox = start_outbox(None)
    outbox.update_state({}, PersistentDoorState(lockdown=True, failures=3))
    outbox.close(1)
    assert load_door_state(tmp_path / "state").state == PersistentDoorState(lockdown=True, failures=3)
    (tmp_path / "state/memory.json").write_text("{")
    assert load_door_state(tmp_path / "state").state == PersistentDoorState(lockdown=True, failures=3)


def test_damage_during_an_outage_blocks_no_later_event(start_outbox, broker, tmp_path, stack):
    broker.kill()
    outbox = start_outbox(broker.build_settings())
    submit_grants(outbox, range(900))  # more than SQLite's cache holds
    wait_until(lambda: outbox.get_health()["last_seq"] == 900)
    path = tmp_path / "state" / failover_journal.JOURNAL_FILE
    content = path.read_bytes()
    path.write_bytes(zero_sector(content, content.index(b'"speaker":"40"')))
    broker.start()
    wait_until(
        lambda: (
            outbox.get_delivery_status() == {"broker": "ok", "undelivered": 0}
            and outbox.get_health()["last_seq"] == 902
        )
    )
    stored = [json.loads(body) for _, body in Journal(path, 10_000).read(1, 902)]
    assert len(get_grant_numbers(stored)) == 900 - stored[-1]["lost"] >= 897


def test_a_crash_of_the_network_thread_is_reported_and_recovers(start_outbox, broker, observer, monkeypatch):
    monkeypatch.setattr("voxlatch.mqtt.connection._CRASH_RETRY_S", 0.5)
    monkeypatch.setattr("voxlatch.mqtt.connection.CRASH_FAULT_S", 2)
    clients, start_connection = [], Connection.start

    def record_client(connection):
        clients.append(connection.client)
        start_connection(connection)

    monkeypatch.setattr(Connection, "start", record_client)
    outbox = start_outbox(broker.build_settings())
    wait_until(lambda: observer.get_payloads(HEALTH))
    (client,) = clients

    def fail_once():
        del client.loop_misc
        raise MemoryError

    client.loop_misc = fail_once
    submit_grants(outbox, [0])
    wait_until(lambda: "MemoryError" in outbox.get_delivery_status()["broker"])
    submit_grants(outbox, [1])
    wait_until(lambda: ("recovered", "broker") in get_other_events(observer.get_json_payloads(EVENT)))
    events = observer.get_json_payloads(EVENT)
    assert (set(get_grant_numbers(events)), get_other_events(events)) == (
        {0, 1},
        [("fault", "broker"), ("recovered", "broker")],
    )
    observer.publish(RESEND, {"epoch": events[0]["epoch"], "first_seq": 1, "last_seq": 1})
    assert wait_for_messages(observer, 1, REPLAY) == events[:1]
