"""Files that 0.3.0 stored must keep their meaning in every later release. Never regenerate these files.

All were written by 0.3.0, from the demo's synthetic voices:

- `roster-3`: the members of `roster-2`, rebuilt, and a visitor. Another visitor was forgotten. Its
  `console.db` has an administrator, a consent text and an audit log.
- `state-3`: a door's state directory, with adapted models of awb and slt. Its journal has four events, of
  which the broker got the first three.
- `attendance-6.db`: `attendance-3.db`, upgraded, with one more absence.
"""

import shutil

import pytest

from tests.formats.test_release_0_2 import ATTEMPTS, EXPECTED_SPEAKERS
from tests.harnesses.broker import Mosquitto, MqttObserver
from tests.harnesses.daemon import DaemonHarness
from tests.harnesses.demo_voices import AWB, COURIER, FORMATS, SLT
from tests.harnesses.exports import export_columns
from tests.harnesses.trainer import run_voxlatch_json
from tests.harnesses.waiting import wait_until
from voxlatch import Roster
from voxlatch.roster.credentials import find_holder
from voxlatch.roster.manifest import read_manifest
from voxlatch_trainer.admin.audit import read_entries
from voxlatch_trainer.console.store.accounts import start_session
from voxlatch_trainer.console.store.settings import read_consent_text


@pytest.fixture
def roster_directory(tmp_path):
    return shutil.copytree(FORMATS / "roster-3", tmp_path / "workstation")


def test_rules_and_credentials_are_preserved(roster_directory):
    assert {row["name"]: row["rules"] for row in run_voxlatch_json("list", "--roster", roster_directory)} == {
        AWB: "any door, any time",
        COURIER: "in Day shift, until 2040-06-07 18:00",
        "Synthetic guest": "visitor, any door, any time, until 2040-01-02 17:00",
        SLT: "any door, any time",
    }
    people = read_manifest(roster_directory).people
    assert [find_holder(people, "pin", pin) for pin in ("835022", "279005")] == ["Synthetic guest", None]


def test_enrolled_and_adapted_voices_are_preserved(roster_directory, tmp_path):
    state_directory = shutil.copytree(FORMATS / "state-3", tmp_path / "state")
    enrolled, adapted = Roster.open(roster_directory), Roster.open(roster_directory, state_directory)
    for roster in (enrolled, adapted):
        assert [roster.identify(path).speaker for path in ATTEMPTS] == EXPECTED_SPEAKERS
    assert adapted.identify(ATTEMPTS[0]).score != enrolled.identify(ATTEMPTS[0]).score


def test_the_console_keeps_its_account_settings_and_audit_log(roster_directory):
    assert start_session(roster_directory, "admin", "a fixture password")
    assert read_consent_text(roster_directory) == "Ich willige ein."
    entries = read_entries(roster_directory)
    assert (len(entries), entries[0].action, entries[-1].actor) == (5, "forgot a person", "admin")


def test_a_door_delivers_the_rest_of_the_stored_journal(roster_directory, tmp_path):
    shutil.copytree(FORMATS / "state-3", tmp_path / "state")
    with (
        Mosquitto(tmp_path) as broker,
        MqttObserver(broker.build_settings()) as observer,
        DaemonHarness(tmp_path, roster_directory, mqtt={"url": broker.url}).start(piped=True),
    ):
        (event,) = wait_until(lambda: observer.get_json_payloads("voxlatch/front/event"), "the stored event")
    assert (event["epoch"], event["seq"]) == ("90cfea7e-f9e9-461f-8be3-dc511e86b230", 4)


def test_an_attendance_database_at_0006_keeps_its_hours_and_absences(tmp_path):
    database = shutil.copy(FORMATS / "attendance-6.db", tmp_path)
    assert export_columns(database, "person days hours illness_days leave_days", "--totals") == [
        (AWB, "1", "0.0", "1", "4"),
        (SLT, "2", "8.5", "1", "0"),
    ]
