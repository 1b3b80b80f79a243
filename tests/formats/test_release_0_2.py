"""Files that 0.2.0 stored must keep their meaning in every later release. Never regenerate these files.

All were written by 0.2.0, from the demo's synthetic voices:

- `roster-2`: awb with a phrase, the digits and a PIN; slt with free speech and a card; a courier with a PIN,
  a card and no voice. Its history holds a rename and a forgotten member.
- `state-2`: a door's state directory, with adapted models of awb and slt. Its journal has four events, of
  which the broker got the first three.
- `attendance-3.db`: those three events, a site's settings, two corrections and two absences.
"""

import shutil

import pytest

from tests.harnesses.broker import Mosquitto, MqttObserver
from tests.harnesses.daemon import DaemonHarness, make_silence
from tests.harnesses.demo_voices import FORMATS, VOICES, get_demo_roster
from tests.harnesses.exports import export_columns
from tests.harnesses.sshd import Sshd
from tests.harnesses.trainer import run_voxlatch, run_voxlatch_json
from tests.harnesses.waiting import wait_until
from voxlatch import Roster
from voxlatch.adapters.audiofile import read_audio
from voxlatch.roster.credentials import find_holder
from voxlatch.roster.manifest import read_manifest

EPOCH = "c927071b-2935-4134-9dd9-16c957dc7647"
ATTEMPTS = [VOICES / f"{name}.opus" for name in ("slt/greeting", "awb/says-phrase", "rms/greeting")]
EXPECTED_SPEAKERS = ["Synthetic slt", "Synthetic awb", None]


@pytest.fixture
def roster_directory(tmp_path):
    return shutil.copytree(FORMATS / "roster-2", tmp_path / "workstation")


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_members_rules_and_credentials_are_preserved(build_once, is_rebuilt):
    roster_directory = get_demo_roster(build_once) if is_rebuilt else FORMATS / "roster-2"
    verdicts = run_voxlatch_json("identify", *ATTEMPTS, "--roster", roster_directory)
    assert [verdict["speaker"] for verdict in verdicts] == EXPECTED_SPEAKERS
    assert {row["name"]: row["rules"] for row in run_voxlatch_json("list", "--roster", roster_directory)} == {
        "Synthetic awb": "any door, any time",
        "Synthetic courier": "in Day shift, until 2040-06-07 18:00",
        "Synthetic slt": "any door, any time",
    }
    people = read_manifest(roster_directory).people
    assert find_holder(people, "pin", "690224") == "Synthetic awb"
    assert find_holder(people, "card", "0004211337") == "Synthetic slt"
    assert (
        find_holder(people, "pin", "518663") == find_holder(people, "card", "04A1B2C3") == "Synthetic courier"
    )


def test_an_edit_extends_the_stored_history(roster_directory):
    stored = read_manifest(roster_directory)
    run_voxlatch("access", "Synthetic slt", "--disable", "--roster", roster_directory)
    edited = read_manifest(roster_directory)
    assert len(stored.history.changes) == 9
    assert edited.history.changes[:-1] == stored.history.changes
    assert (edited.id, edited.history.members) == (stored.id, stored.history.members)


def test_adapted_models_are_loaded_and_kept(roster_directory, tmp_path):
    state_directory = shutil.copytree(FORMATS / "state-2", tmp_path / "state")
    enrolled, adapted = Roster.open(roster_directory), Roster.open(roster_directory, state_directory)
    assert [adapted.identify(path).speaker for path in ATTEMPTS] == EXPECTED_SPEAKERS
    assert adapted.identify(ATTEMPTS[0]).score != enrolled.identify(ATTEMPTS[0]).score
    assert len(list((state_directory / "learnt").iterdir())) == 2


def test_a_door_delivers_and_continues_the_stored_journal(tmp_path):
    shutil.copytree(FORMATS / "state-2", tmp_path / "state")
    with (
        Mosquitto(tmp_path) as broker,
        MqttObserver(broker.build_settings()) as observer,
        DaemonHarness(tmp_path, FORMATS / "roster-2", mqtt={"url": broker.url}).start(piped=True) as door,
    ):
        wait_until(lambda: observer.get_payloads("voxlatch/front/event"), "the undelivered event")
        assert [event["seq"] for event in observer.get_json_payloads("voxlatch/front/event")] == [4]
        door.feed(read_audio(ATTEMPTS[0]), make_silence(3))
        event = door.wait_for_event("granted")
        assert (event["epoch"], event["seq"], event["speaker"]) == (EPOCH, 5, "Synthetic slt")


def test_an_attendance_database_at_0003_keeps_its_events_corrections_and_absences(tmp_path):
    database = shutil.copy(FORMATS / "attendance-3.db", tmp_path)

    assert export_columns(database, "seq event_type speaker score local_time epoch", "--events") == [
        ("1", "granted", "Synthetic slt", "7.74", "2027-01-08 19:21:42", EPOCH),
        ("2", "denied", "", "-0.76", "2027-01-08 19:21:42", EPOCH),
        ("3", "granted", "Synthetic awb", "11.75", "2027-01-08 19:21:42", EPOCH),
    ]
    assert export_columns(database, "local_time person action last_day note", "--corrections") == [
        ("2026-12-28 04:00:00", "Synthetic awb", "leave", "2026-12-31", "Über Neujahr"),
        ("2026-12-30 08:00:00", "Synthetic slt", "in", "", "The door was off"),
        ("2026-12-30 16:30:00", "Synthetic slt", "out", "", ""),
        ("2027-01-04 04:00:00", "Synthetic slt", "illness", "2027-01-04", ""),
    ]
    assert export_columns(database, "person days hours illness_days leave_days", "--totals") == [
        ("Synthetic awb", "1", "0.0", "0", "4"),
        ("Synthetic slt", "2", "8.5", "1", "0"),
    ]


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_push_rebuilds_the_voices_and_a_damaged_recording_does_not_stop_it(
    roster_directory, tmp_path, is_damaged
):
    door = DaemonHarness(tmp_path, FORMATS / "roster-2")
    if is_damaged:
        min((roster_directory / "recordings").iterdir()).write_bytes(b"damaged")
    run_voxlatch("access", "Synthetic courier", "--disable", "--roster", roster_directory)
    with Sshd(tmp_path) as sshd:
        options = "--config", door.config, "--ssh-config", sshd.config
        output = run_voxlatch("push", "door", *options, "--roster", roster_directory).stderr
    assert ("were not rebuilt" if is_damaged else "Rebuilt the voices") in output
    pushed = Roster.open(door.roster)
    assert (pushed.recognizer.embedder is None) == is_damaged
    assert pushed.manifest.revision == read_manifest(roster_directory).revision
    assert [pushed.identify(path).speaker for path in ATTEMPTS] == EXPECTED_SPEAKERS
