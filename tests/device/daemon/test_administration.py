"""Repair, lockdown and erasure at a door: in process, and once each over a real sshd."""

import io
import json
import shutil
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.harnesses.daemon import DaemonHarness, make_silence, summarize_events
from tests.harnesses.delivery import deliver_roster
from tests.harnesses.demo_voices import AWB, COURIER, FORMATS, SLT
from tests.harnesses.disk import TmpfsDisk
from tests.harnesses.roster import RosterHarness
from tests.harnesses.sshd import Sshd
from tests.harnesses.trainer import COMMAND
from tests.harnesses.waiting import wait_until
from voxlatch.daemon.erasure import JournalEraser
from voxlatch.daemon.journal import Journal, verify_journal
from voxlatch.daemon.report import apply_lockdown, inspect_door
from voxlatch.daemon.roster_transfer import send_roster
from voxlatch.daemon.roster_watcher import load_roster
from voxlatch.daemon.self_test import SelfTest
from voxlatch.errors import VoxlatchError
from voxlatch.roster.lockdown import Lockdown
from voxlatch.settings import read_settings
from voxlatch_trainer.admin.door_status import find_lockdown_problem
from voxlatch_trainer.admin.doors import read_doors, update_lockdown


@pytest.fixture
def workstation(demo_roster, tmp_path):
    return RosterHarness(shutil.copytree(demo_roster, tmp_path / "workstation"))


@pytest.fixture
def settings(make_door, workstation):
    """The settings of a door that has the roster, and whose daemon is not running."""
    settings = read_settings(make_door().config)
    deliver_roster(workstation, settings)
    return settings


def read_state_bytes(state_directory):
    return b"".join(path.read_bytes() for path in state_directory.rglob("*") if path.is_file())


DAMAGE_CASES = {
    "empty rules": ("people.toml", lambda content: b""),
    "rules without the last line": ("people.toml", lambda content: content[: content.rindex(b"valid_until")]),
    "flipped bit in the rules": ("people.toml", lambda content: content.replace(b"18:00", b"19:00")),
    "zeroed rules": ("people.toml", lambda content: bytes(len(content))),
    "flipped bit in the history": (
        "roster.json",
        lambda content: content.replace(b'"],"members', b'","0000000000000000"],"members'),
    ),
    "empty manifest": ("roster.json", lambda content: b""),
    "truncated model": ("models/*", lambda content: content[:100]),
}


@pytest.mark.parametrize("name", DAMAGE_CASES)
def test_damage_is_reported_and_a_push_repairs_it(workstation, settings, name):
    pattern, damage = DAMAGE_CASES[name]
    path = next(settings.roster.glob(pattern))
    path.write_bytes(damage(expected := path.read_bytes()))
    assert inspect_door(settings).damage
    assert any("repaired" in warning for warning in deliver_roster(workstation, settings)["warnings"])
    assert (path.read_bytes(), inspect_door(settings).damage) == (expected, None)


@pytest.mark.parametrize("prefix", [b'"name": "', b'"voice": "', b'"Synthetic awb": "'])
def test_a_push_repairs_a_manifest_that_has_no_checksum(make_door, workstation, prefix):
    path = (door := make_door(FORMATS / "roster-2")).roster / "roster.json"
    content = bytearray(path.read_bytes())
    content[content.index(prefix) + len(prefix)] ^= 1
    path.write_bytes(content)
    deliver_roster(workstation, settings := read_settings(door.config))
    assert inspect_door(settings).damage is None


def test_a_read_only_door_is_locked_down_until_its_restart(make_door, tmp_path):
    with TmpfsDisk(tmp_path / "card") as disk:
        (disk.directory / "roster").mkdir()
        (door := make_door()).configure(roster=str(disk.directory / "roster"))
        disk.remount("ro")
        door.start(piped=True)
        with pytest.raises(VoxlatchError, match="locked down only until its next restart"):
            apply_lockdown(read_settings(door.config), Lockdown().start())
        assert door.get_status()["lockdown"]


def test_truncated_rules_widen_no_access(settings):
    path = settings.roster / "people.toml"
    path.write_text(path.read_text().rpartition("valid_until")[0])
    rules = load_roster(settings.roster, settings).rules
    assert [rules.get_entry(name).disabled for name in (AWB, COURIER)] == [False, True]


@pytest.mark.parametrize("file_name", ["people.toml", "roster.json"])
def test_a_damaged_door_still_refuses_a_stale_copy(workstation, settings, file_name):
    stale = workstation.copy("stale")
    workstation("forget", SLT)
    deliver_roster(workstation, settings)
    (settings.roster / file_name).write_text("")
    with pytest.raises(VoxlatchError, match="merge"):
        deliver_roster(stale, settings)


def test_a_door_sends_its_roster_from_a_read_only_card(workstation, tmp_path):
    with TmpfsDisk(tmp_path / "card") as disk:
        door = DaemonHarness(disk.directory)
        (door.roster / "roster.json").write_bytes(workstation.files["roster.json"])
        disk.remount("ro")
        send_roster(read_settings(door.config), stream := io.BytesIO())
    assert SLT.encode() in stream.getvalue()


def test_a_stale_copy_can_start_a_lockdown_but_not_release_one(workstation, settings):
    stale = workstation.copy("stale")
    workstation("forget", SLT)
    update_lockdown(workstation.directory, Lockdown.start)
    assert "lacks the lockdown" in find_lockdown_problem(inspect_door(settings), Lockdown().start())
    assert deliver_roster(workstation, settings)["locked_down"]
    with pytest.raises(VoxlatchError, match="in a lockdown"):
        deliver_roster(stale, settings, replace=True)
    assert apply_lockdown(settings, Lockdown().start().release(), release=True).locked_down
    update_lockdown(workstation.directory, Lockdown.release)
    assert not deliver_roster(workstation, settings)["locked_down"]
    update_lockdown(stale.directory, Lockdown.start)
    with pytest.raises(VoxlatchError, match="older"):
        deliver_roster(stale, settings)
    assert inspect_door(settings).locked_down


def test_check_warns_of_closed_days_and_a_misspelled_door(workstation, settings):
    workstation("closed", "2040-01-01")
    workstation("access", AWB, "--door", "fromt")
    deliver_roster(workstation, settings)
    findings = " ".join(text for severity, text in SelfTest(settings).check_roster() if severity == "warning")
    assert "without network time" in findings
    assert "'fromt'" in findings


def test_a_push_erases_a_forgotten_person_from_a_journal_of_release_0_2(workstation, settings):
    shutil.copytree(FORMATS / "state-2", settings.state, dirs_exist_ok=True)
    shutil.copy2(settings.state / "journal.sqlite", settings.state / "damaged-journal.sqlite")
    workstation("rename", SLT, "Leo")
    workstation("forget", "Leo")
    deliver_roster(workstation, settings)
    verify_journal(settings.state / "journal.sqlite")
    with closing(Journal(settings.state / "journal.sqlite", 100)) as journal:
        events = [json.loads(body) for _, body in journal.read(1, 4)]
    assert [event["seq"] for event in events] == [1, 2, 3, 4]
    assert (events[0]["event_type"], events[2]["speaker"]) == ("erased", AWB)
    assert SLT.encode() not in read_state_bytes(settings.state)


def test_erasure_waits_for_delivery_and_skips_a_later_person_with_the_same_name(make_door, tmp_path):
    workstation, journal = (
        RosterHarness.create_with_people(tmp_path / "workstation", "Leo"),
        Journal(None, 100),
    )

    def append_event(**fields):
        journal.append([{"time": datetime.now(UTC).isoformat(), **fields}])

    append_event(speaker="Leo")
    append_event(speaker=None, resembles="leo")
    append_event(speaker="Leo")
    workstation("forget", "Leo")
    workstation.enroll_people("LEO")
    append_event(speaker="LEO")
    eraser = JournalEraser(
        workstation.snapshot.manifest, read_settings(make_door(mqtt={"url": "mqtt://127.0.0.1"}).config)
    )
    for journal.delivered_seq, expected_seqs in [(2, [3, 4]), (4, [4])]:
        eraser.erase_events(journal)
        assert [seq for seq, body in journal.read(1, 4) if "leo" in body.lower()] == expected_seqs


def test_lockdown_repair_and_erasure_reach_a_running_door(make_door, workstation, clips, tmp_path, stack):
    sshd, door = stack.enter_context(Sshd(tmp_path)), make_door().start(piped=True)
    greeting = clips.member, make_silence(4)
    workstation("push", "door", "--config", door.config, "--ssh-config", sshd.config)
    with pytest.raises(VoxlatchError, match="no door has reported the name 'fornt'"):
        workstation("lockdown", "--door", "fornt")
    assert workstation("lockdown", "--door", "FRONT") == "front (door): locked down\n"
    door.kill()
    door.start(piped=True).feed(*greeting)
    assert summarize_events([door.wait_for_event("denied")]) == [("denied", "lockdown", SLT)]
    assert workstation("lockdown", "--release") == "front (door): released\n"

    for fault_count, content in enumerate(["", "a = " + "[" * 5000], 1):
        (door.roster / "people.toml").write_text(content)
        wait_until(
            lambda count=fault_count: door.read_log().count("keeping revision") == count, "the refusal"
        )
    with pytest.raises(VoxlatchError, match="not confirmed"):
        workstation("doors")
    door.feed(*greeting)
    door.wait_for_event("granted")
    access = workstation.access
    workstation("merge", "door")
    assert workstation.access == access

    workstation("backup", backup_path := tmp_path / "backup.zip")
    workstation("forget", SLT)
    assert "repaired" in workstation("push")
    assert SLT.encode() not in read_state_bytes(door.directory / "state") + door.read_log().encode()
    (restored := RosterHarness(tmp_path / "restored"))("restore", backup_path)
    assert restored.access == workstation.access


def test_an_unreachable_door_is_reported_and_updated_when_it_returns(
    make_door, workstation, settings, tmp_path, stack
):
    sshd = Sshd(tmp_path)
    format_1 = {"door": {"config": str(tmp_path / "door.toml"), "ssh_config": str(sshd.config)}}
    (workstation.directory / "doors.json").write_text(json.dumps(format_1))
    with sshd:
        assert "front (door): current, at revision 10" in workstation("doors")
    workstation("forget", SLT)
    with pytest.raises(VoxlatchError, match=r"not confirmed by front \(door\)"):
        workstation("lockdown")
    with pytest.raises(VoxlatchError, match="not confirmed at the current revision: door"):
        workstation("doors")
    command = [*COMMAND, "push", "--watch", "--roster", workstation.directory]
    push_process = stack.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    )
    stack.callback(push_process.kill)
    assert "It is behind revision 11: it reported revision 10" in push_process.stderr.readline()
    with sshd:
        assert "has revision 11, and is locked down" in push_process.communicate()[0]
    assert (push_process.returncode, read_doors(workstation.directory)["door"].revision) == (0, 11)
