"""`push` and the door's microphone, over a real sshd."""

import hashlib
import io
import itertools
import json
import re
import shutil
import tarfile

import numpy as np
import pytest

from tests.harnesses.audio import LOUDSPEAKER
from tests.harnesses.daemon import LED, RELAY, summarize_events
from tests.harnesses.delivery import deliver_roster
from tests.harnesses.demo_voices import AWB, COURIER, FORMATS, SLT
from tests.harnesses.roster import RosterHarness
from tests.harnesses.sshd import Sshd
from tests.harnesses.trainer import run_voxlatch
from tests.harnesses.waiting import wait_until
from voxlatch.daemon.roster_transfer import receive_roster
from voxlatch.errors import VoxlatchError
from voxlatch.settings import read_settings
from voxlatch_trainer.admin.doors import read_doors
from voxlatch_trainer.admin.push import pack_roster
from voxlatch_trainer.admin.remote import RemoteDoor, open_door_microphone

ROSTER_1 = FORMATS / "roster-1"


@pytest.fixture
def sshd(tmp_path, stack):
    return stack.enter_context(Sshd(tmp_path))


@pytest.fixture
def workstation(demo_roster, tmp_path):
    """The directory of the workstation's roster."""
    return shutil.copytree(demo_roster, tmp_path / "workstation")


@pytest.fixture
def push(sshd, workstation, tmp_path):
    def run_push(*arguments, source=workstation, expected_status=0):
        options = ["--roster", source, "--config", tmp_path / "door.toml", "--ssh-config", sshd.config]
        return run_voxlatch("push", "door", *arguments, *options, expected_status=expected_status)

    return run_push


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_push_grants_and_revokes_access_without_a_restart(make_door, push, workstation, clips):
    door = make_door().start(piped=True)
    push()
    door.feed(clips.member)
    door.wait_for_event("granted")
    assert {path.parts[0] for path in read_files(door.roster)} == {"roster.json", "people.toml", "models"}
    assert not any(path.stat().st_mode & 0o077 for path in door.roster.rglob("*"))
    voice = next(
        person["voice"]
        for person in json.loads((workstation / "roster.json").read_text())["people"]
        if person["name"] == clips.name
    )
    run_voxlatch("forget", clips.name, "--roster", workstation)
    push()
    door.feed(clips.member)
    assert summarize_events([door.wait_for_event("denied")]) == [("denied", "no_phrase", None)]
    assert not (door.roster / "models" / voice).exists()


def test_a_manual_rule_edit_is_a_new_revision_and_the_old_copy_is_rejected(
    make_door, push, workstation, clips, tmp_path
):
    door = make_door().start(piped=True)
    push()
    old = shutil.copytree(workstation, tmp_path / "old")
    revision = door.get_status()["roster_revision"]
    assert (push().returncode, door.get_status()["roster_revision"]) == (0, revision)
    (workstation / "people.toml").write_text("")
    assert "no entry" in push().stderr
    assert "older than the door's" in push(source=old, expected_status=1).stderr
    assert door.get_status()["roster_revision"] == revision + 1
    door.feed(clips.member)
    assert door.wait_for_event("denied")["reason"] == "no_entry"


def test_a_diverged_copy_is_rejected_with_its_regressions_until_it_is_merged(
    make_door, push, workstation, sshd, tmp_path
):
    door, ours = make_door().start(piped=True), RosterHarness(workstation)
    assert f"adds {AWB}, {SLT}: any door" in push().stdout
    theirs = ours.copy("theirs")
    ours("forget", AWB)
    ours("access", SLT, "--door", "back")
    assert f"removes {AWB}" in ours("push", "--dry-run")
    assert len(RosterHarness(door.roster).access) == 3
    assert f"{SLT}: back, any time (was any door, any time)" in ours("push")
    for old_name, new_name in itertools.pairwise([COURIER, "First", "Second", "Third"]):
        theirs("rename", old_name, new_name)  # gives the diverged copy the higher revision
    error_output = push("--replace", source=theirs.directory, expected_status=1).stderr
    assert f"and would bring back {AWB}; widen the access of {SLT}." in error_output
    theirs("merge", "door")
    assert f"Third: was called {COURIER}" in theirs("push")
    assert RosterHarness(door.roster).access == theirs.access
    assert (door.get_status()["people"], theirs.access[SLT]) == (2, "back, any time")
    assert all(person.recordings for person in theirs.snapshot.manifest.people if person.voice)
    restored = RosterHarness(tmp_path / "restored")
    restored("merge", "door", "--config", door.config, "--ssh-config", sshd.config)
    assert push_in_process(restored, door) == []


def push_in_process(source, door):
    """Push the `RosterHarness` `source` to `door` in process, and return the lines that describe changes."""
    return deliver_roster(source, read_settings(door.config))["changes"]


def test_a_revocation_made_at_the_door_survives_a_push(make_door, workstation):
    door, ours = make_door(), RosterHarness(workstation)
    push_in_process(ours, door)
    with (door.roster / "people.toml").open("a") as rules:
        rules.write("disabled = true\n")
    ours("forget", AWB)
    with pytest.raises(VoxlatchError, match=f"widen the access of {COURIER}"):
        push_in_process(ours, door)
    ours("merge", door.roster)
    assert push_in_process(ours, door) == [f"removes {AWB}"]


def test_the_daemon_rejects_a_diverged_copy_in_its_roster_directory(make_door, workstation):
    ours, theirs = RosterHarness(workstation), RosterHarness(workstation).copy("theirs")
    ours("forget", AWB)
    for name in (SLT, COURIER):
        theirs("access", name, "--disable")
    door = make_door(workstation).start(piped=True)
    shutil.copytree(
        theirs.directory, door.roster, dirs_exist_ok=True, ignore=shutil.ignore_patterns("recordings")
    )
    assert (door.wait_for_event("fault")["reason"], door.get_status()["people"]) == ("roster", 2)
    with pytest.raises(VoxlatchError, match="lacks changes"):
        push_in_process(theirs, door)


@pytest.mark.parametrize("edit", ["none", "command", "hand", "unpushed", "stale"])
def test_a_door_with_a_roster_of_release_0_1_accepts_the_next_push(make_door, tmp_path, edit):
    door, ours = make_door(ROSTER_1), RosterHarness(shutil.copytree(ROSTER_1, tmp_path / "released"))
    pushed_digest = hashlib.sha256(f"0.001 {ours.rules_path.read_text()}".encode()).hexdigest()
    revision = json.loads(ours.files["roster.json"])["revision"]
    (ours.directory / ".pushed").write_text(f"{revision} {pushed_digest}")
    if edit in ("unpushed", "stale"):  # 0.1.0 advanced the revision of one copy
        path = (ours.directory if edit == "unpushed" else door.roster) / "roster.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"revision": revision + 1}))
    if edit == "hand":
        ours.rules_path.write_text(ours.rules_path.read_text() + "disabled = true\n")
    elif edit != "none":
        ours("access", "Synthetic slt", "--valid-until", "2030-01-01")
        ours("access", "Synthetic slt", "--disable")
    if edit == "stale":
        with pytest.raises(VoxlatchError, match="diverged"):
            push_in_process(ours, door)
        ours("merge", door.roster)
    assert len(push_in_process(ours, door)) == (edit != "none")
    assert RosterHarness(door.roster).access == ours.access


def test_a_roster_records_the_doors_that_accepted_it(make_door, push, workstation):
    make_door()
    with pytest.raises(VoxlatchError, match="knows no doors"):
        RosterHarness(workstation)("push")
    push("second", "offline", expected_status=1)
    hosts = re.findall(r"(?m)^(\w+): door front", RosterHarness(workstation)("push"))
    assert sorted(hosts) == ["door", "second"]
    assert "not sent to second" in RosterHarness(workstation)("push", "door")
    RosterHarness(workstation)("push", "--retire", "second")
    assert list(read_doors(workstation)) == ["door"]


def test_a_push_reports_unreachable_doors_and_updates_the_rest(make_door, push):
    door = make_door()
    result = push("offline", expected_status=1)
    assert (result.returncode, result.stderr.splitlines()[-1].endswith("not updated: offline")) == (1, True)
    assert (door.roster / "roster.json").exists()


def test_a_misspelled_rule_stops_the_push(make_door, push, workstation):
    door = make_door()
    (workstation / "people.toml").write_text((workstation / "people.toml").read_text() + "disabeld = true\n")
    result = push(expected_status=1)
    assert (result.returncode, "disabeld" in result.stderr, read_files(door.roster)) == (1, True, {})


def test_another_roster_is_accepted_only_with_replace(make_door, demo_roster, push, workstation):
    make_door(demo_roster)
    manifest = json.loads((workstation / "roster.json").read_text())
    (workstation / "roster.json").write_text(json.dumps(manifest | {"id": "another"}))
    assert "--replace" in push(expected_status=1).stderr
    push("--replace")


@pytest.mark.parametrize("fault", ["truncated", "flipped", "foreign_file", "empty", "recordings"])
def test_a_failed_transfer_leaves_the_door_unchanged(make_door, demo_roster, workstation, tmp_path, fault):
    door = make_door(demo_roster)
    pack_roster(workstation, tmp_path / "roster.tar")
    if fault == "foreign_file":
        with tarfile.open(tmp_path / "roster.tar", "a") as archive:
            archive.addfile(tarfile.TarInfo("../door.toml"))
    if fault == "recordings":
        (door.roster / "recordings").mkdir()
    intact_archive, before = (
        (tmp_path / "roster.tar").read_bytes(),
        (read_files(door.roster), door.config.read_text()),
    )
    archives = {
        "truncated": intact_archive[:9000],
        "flipped": intact_archive[:600] + bytes([intact_archive[600] ^ 1]) + intact_archive[601:],
        "empty": b"",
    }
    with pytest.raises(VoxlatchError):
        receive_roster(
            read_settings(door.config), io.BytesIO(archives.get(fault, intact_archive)), replace=True
        )
    assert (read_files(door.roster), door.config.read_text()) == before


def test_a_roster_corrupted_in_place_is_reported_and_the_last_valid_one_stays_loaded(
    make_door, demo_roster, clips, audio
):
    door = make_door(demo_roster, audio).start()
    rules = (door.roster / "people.toml").read_text()
    (door.roster / "people.toml").write_text("[people")
    assert door.wait_for_event("fault")["reason"] == "roster"
    assert door.get_status()["people"]
    (door.roster / "people.toml").write_text(rules)
    door.wait_for_event("recovered")
    assert door.pins.read_levels(RELAY) == "0"


def test_a_recording_is_announced_logged_never_unlocks_and_is_not_stored(
    make_door, demo_roster, audio, clips, sshd
):
    door = make_door(demo_roster, audio, loudspeaker={"device": LOUDSPEAKER}).start()
    read_playback = audio.start_capture()
    with open_door_microphone(RemoteDoor("door", str(door.config), sshd.config)) as blocks:
        next(blocks)
        assert np.abs(read_playback()).max() > 0.5
        audio.play_audio(clips.member)
        recorded = np.concatenate(list(itertools.islice(blocks, 60)))
    assert (recorded @ recorded) / (clips.member @ clips.member) == pytest.approx(1, abs=0.1)
    door.wait_for_event("recording", 2)
    assert summarize_events(door.read_events()) == [
        ("recording", "started", None),
        ("recording", "ended", None),
    ]
    assert {path.name.split("-")[0] for path in read_files(door.directory / "state")} <= {
        "journal.sqlite",
        "memory.json",
        "memory.backup.json",
    }
    assert door.pins.read_levels(RELAY) == "0"
    audio.play_audio(clips.member)
    door.wait_for_event("granted")


def test_a_recording_ends_at_its_time_limit_and_requires_an_announcement(make_door, audio, sshd):
    def assert_recording_error(expected_error):
        with (
            open_door_microphone(RemoteDoor("door", str(door.config), sshd.config), seconds=2) as blocks,
            pytest.raises(VoxlatchError, match=expected_error),
        ):
            list(blocks)

    door = make_door(None, audio)
    assert_recording_error("not running")
    door.start()
    assert_recording_error("cannot announce")
    door.stop()
    door.configure(loudspeaker={"device": "gone"}, microphone={"device": "doormic"})
    door.start()
    assert_recording_error("cannot announce")
    door.stop()
    door.configure(pins={"led": LED}, microphone={"device": "doormic"})
    door.start()
    assert_recording_error("ended the recording")
    wait_until(lambda: "1" in door.pins.read_levels(LED))
