"""With any damage in its state directory, the door starts, reports it once and keeps what is readable."""

import json
import random
import shutil
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from tests.harnesses.daemon import summarize_events
from tests.harnesses.damage import SECTOR_BYTES, corrupt_randomly, flip_bit, zero_sector
from tests.harnesses.demo_voices import FORMATS
from tests.harnesses.waiting import wait_until
from voxlatch.daemon.failover_journal import JOURNAL_FILE, FailoverJournal
from voxlatch.daemon.journal import Journal, read_latest_events
from voxlatch.daemon.state import STATE_FILES, load_door_state, write_door_state
from voxlatch.door.state_machine import PersistentDoorState

EVENT_TOPIC = "voxlatch/front/event"
CAPACITY = 1000


def make_record(event_type, reason, speaker=None, **details):
    header = {"id": str(uuid.uuid4()), "time": "2027-03-01T12:00:00.000+00:00", "door": "front"}
    return header | {"event_type": event_type, "speaker": speaker, "reason": reason} | details


def write_journal(path, event_count, delivered_count=0):
    """Store `event_count` events at `path`, and return them as JSON."""
    path.parent.mkdir(exist_ok=True)
    with closing(Journal(path, CAPACITY)) as journal:
        bodies = journal.append(
            make_record("granted", "voice", f"Åda {index}") for index in range(event_count)
        )
        journal.delivered_seq = delivered_count
        journal.append([])
    return bodies


def run_failover_journal(state_directory):
    """Start as the daemon does and store one event. Return the stored events and the delivered count."""

    def build_record(event):
        return make_record(event.event_type, event.reason, **event.details)

    with closing(FailoverJournal(state_directory, CAPACITY, build_record)) as failover_journal:
        failover_journal.verify_integrity()
        failover_journal.append([make_record("exit", "button")])
        assert failover_journal.fault is None
        journal = failover_journal.active_journal
        return [body for _, body in journal.read(1, CAPACITY)], journal.delivered_seq


def assert_recovery(state_directory, damaged_content, bodies, delivered_count):
    state_directory.mkdir()
    (state_directory / JOURNAL_FILE).write_bytes(damaged_content)
    stored, recovered_count = run_failover_journal(state_directory)
    assert recovered_count in (0, delivered_count)
    assert run_failover_journal(state_directory)[0][:-1] == stored  # the next start reports nothing
    assert {body for body in bodies if body.encode() in damaged_content} - set(stored) == set() or (
        len(set(bodies) - set(stored)) == 1  # the bit was in its checksum
    )
    added = [json.loads(body) for body in stored if body not in bodies]
    added_types = [event["event_type"] for event in added]
    lost_count = len(set(bodies) - set(stored))
    if added_types != ["exit"] or lost_count:
        assert added_types == ["lost"] * lost_count + ["fault", "exit", "recovered"]
        assert added[-1].get("lost", 0) == lost_count
    assert (
        len(read_latest_events(state_directory / JOURNAL_FILE, ["granted"], CAPACITY))
        == len(bodies) - lost_count
    )


def test_every_zeroed_sector_and_random_flipped_bits_lose_only_the_events_they_hit(tmp_path):
    bodies = write_journal(tmp_path / JOURNAL_FILE, 40, delivered_count=10)
    content, rng = (tmp_path / JOURNAL_FILE).read_bytes(), random.Random(0)
    used_offsets = [offset for offset, byte in enumerate(content) if byte]
    page_header_offsets = [page + offset for page in range(0, len(content), 4096) for offset in range(12)]
    offsets = [18, 63, *rng.sample(used_offsets, 30), *rng.sample(page_header_offsets, 20)]
    cases = [flip_bit(content, 8 * offset + rng.randrange(2, 8)) for offset in offsets]
    cases += [zero_sector(content, offset) for offset in range(0, len(content), SECTOR_BYTES)]
    for index, damaged_content in enumerate(case for case in cases if case != content):
        assert_recovery(tmp_path / f"{index}", damaged_content, bodies, 10)


def test_a_corrupt_delivered_count_skips_no_event(tmp_path):
    write_journal(tmp_path / JOURNAL_FILE, 40, delivered_count=10)
    content = (tmp_path / JOURNAL_FILE).read_bytes()
    (tmp_path / JOURNAL_FILE).write_bytes(content.replace(b'"delivered":10', b'"delivered":30'))
    assert run_failover_journal(tmp_path)[1] == 0


@pytest.mark.parametrize("release", ["state-1", "state-2"])
def test_a_journal_of_format_1_with_a_zeroed_sector_keeps_its_other_events(tmp_path, release):
    content = Path(shutil.copy(FORMATS / release / JOURNAL_FILE, tmp_path)).read_bytes()
    with closing(sqlite3.connect(tmp_path / JOURNAL_FILE)) as db:
        bodies = [body for (body,) in db.execute("SELECT body FROM events")]
    for offset in range(0, len(content), SECTOR_BYTES):
        if (damaged_content := zero_sector(content, offset)) != content:
            (state_directory := tmp_path / f"{offset}").mkdir()
            (state_directory / JOURNAL_FILE).write_bytes(damaged_content)
            stored, _ = run_failover_journal(state_directory)
            assert [body for body in bodies if body.encode() in damaged_content] == [
                body for body in stored if body in bodies
            ]


def test_events_behind_a_zeroed_sector_are_delivered_once(make_door, broker, observer):
    door = make_door(mqtt={"url": broker.url})
    path = door.directory / "state" / JOURNAL_FILE
    bodies = write_journal(path, 300)
    content = path.read_bytes()
    path.write_bytes(zero_sector(content, content.index(bodies[12].encode())))
    assert "journal.sqlite is damaged" in door.run_command("check").stdout
    door.start(piped=True)
    wait_until(
        lambda: len(observer.get_payloads(EVENT_TOPIC)) >= 302 and not door.get_status()["undelivered"]
    )
    events = observer.get_json_payloads(EVENT_TOPIC)
    assert [event["seq"] for event in events] == list(range(1, 303))
    lost_count = len(set(bodies) - set(observer.get_payloads(EVENT_TOPIC)))
    assert 1 <= lost_count == events[-1]["lost"] <= 4
    assert summarize_events(door.read_events()) == [
        ("fault", "journal", None),
        ("recovered", "journal", None),
    ]


@pytest.mark.parametrize("lockdown", [False, True])
@pytest.mark.parametrize("name", STATE_FILES)
def test_one_damaged_state_file_changes_nothing(tmp_path, name, lockdown):
    state, rng = PersistentDoorState(lockdown, 3, 1799432505.308334, guesses=7.25), random.Random(0)
    write_door_state(tmp_path, state)
    content = (tmp_path / name).read_bytes()
    for _ in range(100):
        (tmp_path / name).write_bytes(corrupt_randomly(content, rng))
        assert load_door_state(tmp_path) == (state, [tmp_path / name])


def test_no_damage_to_a_single_state_file_of_format_1_ends_a_lockdown(tmp_path):
    content = (FORMATS / "state-2/memory.json").read_bytes().replace(b"false", b"true")
    for damaged_content in [
        zero_sector(content, 0),
        *(flip_bit(content, bit) for bit in range(8 * len(content))),
    ]:
        (tmp_path / "memory.json").write_bytes(damaged_content)
        assert load_door_state(tmp_path).state.lockdown


def test_a_door_with_every_file_damaged_admits_a_member_and_reports_each_kind_once(make_door, broker, clips):
    door = make_door(FORMATS / "roster-2", mqtt={"url": broker.url, "remote_lockdown": True}, learn=False)
    state_directory = shutil.copytree(FORMATS / "state-2", door.directory / "state")
    write_door_state(state_directory, PersistentDoorState())
    (state_directory / JOURNAL_FILE).write_bytes(
        zero_sector((state_directory / JOURNAL_FILE).read_bytes(), 2 * 4096 - 1)
    )
    for path in [state_directory / "memory.json", *(state_directory / "learnt").iterdir()]:
        path.write_bytes(zero_sector(path.read_bytes(), path.stat().st_size // 2))
    assert door.run_command("check").stdout.count("is damaged") == 4
    granted = ("granted", "voice", "Synthetic slt")
    assert sorted(summarize_events(door.run_with_audio(clips.member))) == [
        *[("fault", reason, None) for reason in ("adapted_models", "journal", "memory")],
        granted,
        ("recovered", "journal", None),
    ]
    assert summarize_events(door.run_with_audio(clips.member)) == [granted]
