"""Tests of `backup`, `restore` and `export-person`, and that no command loses a recording."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.harnesses.roster import UNRESTRICTED_ACCESS, RosterHarness
from voxlatch.errors import VoxlatchError
from voxlatch.roster.lockdown import Lockdown, read_lockdown
from voxlatch.roster.manifest import Secret
from voxlatch_attendance.store.snapshot import export_sheets
from voxlatch_trainer.admin.doors import update_lockdown
from voxlatch_trainer.admin.push import pack_roster
from voxlatch_trainer.admin.transaction import edit_roster

FORMATS = Path(__file__).parents[2] / "formats"
CARD = Secret(1, bytes(16), b"card", 2**30)


@pytest.fixture
def harness(tmp_path):
    harness = RosterHarness.create_with_people(tmp_path / "roster", "Ada", "Bo", "Leo")
    harness("group", "day", "--door", "front", "--hours", "mon-fri")
    harness("access", "Leo", "--group", "day")
    set_card(harness, "Leo", CARD)
    return harness


@pytest.fixture
def backup_path(harness, tmp_path):
    harness("backup", path := tmp_path / "backup.zip")
    return path


def set_card(harness, name, card):
    with edit_roster(harness.directory) as transaction:
        transaction.upsert_people(replace(transaction.get_person(name), card=card))


def get_recording_path(harness, content):
    return next(
        harness.directory / path
        for path in harness.files
        if path.endswith(".wav") and harness.files[path] == content
    )


def test_no_command_deletes_a_recording_because_an_old_manifest_lacks_it(harness, tmp_path):
    old = harness.copy("old")
    path = get_recording_path(harness.enroll_people("Mia"), b"Mia")
    shutil.copytree(old.directory, harness.directory, dirs_exist_ok=True)
    (harness.directory / ".draft-left-by-a-kill").touch()
    harness.rules_path.write_text(harness.rules_path.read_text() + "# edited\n[closed]\ndays = 2040-01-01\n")
    before = harness.files
    pack_roster(harness.directory, tmp_path / "roster.tar", dry_run=True)
    assert "1 recording(s) belong to nobody" in harness("list")
    (
        harness("access", "Ada"),
        harness("group"),
        harness("closed"),
        harness("export-person", "Ada", tmp_path / "ada.zip"),
    )
    assert harness.files == before
    harness.enroll_people("Cy")("forget", "Leo")
    assert path.read_bytes() == b"Mia"
    assert b"Leo" not in harness.files.values()


def test_a_backup_is_private_and_restores_the_same_roster(harness, tmp_path):
    lockdown = update_lockdown(harness.directory, Lockdown.start)
    harness("backup", path := tmp_path / "backup.zip")
    (restored := RosterHarness(tmp_path / "restored"))("restore", path)
    assert restored.files == harness.files
    assert read_lockdown(restored.directory) == lockdown
    assert not any(
        file.stat().st_mode & 0o077 for file in [path, *(restored.directory / name for name in harness.files)]
    )


def test_a_restore_keeps_later_changes_and_repairs_files(harness, backup_path):
    harness.enroll_people("Mia")("forget", "Leo")
    harness("access", "Bo", "--disable")
    expected = harness.files
    get_recording_path(harness, b"Ada").write_bytes(b"A")
    assert "repaired a recording of Ada" in harness("restore", backup_path)
    assert harness.files == expected


def test_a_restore_does_not_repeat_a_manual_edit_that_was_reversed(harness, tmp_path):
    text = harness.rules_path.read_text()
    harness.rules_path.write_text(text.replace('["front"]', '"any"'))
    harness("backup", path := tmp_path / "backup.zip")
    harness.rules_path.write_text(text)
    harness("restore", path)
    assert harness.rules_path.read_text() == text


@pytest.mark.parametrize("content", ["", "[people", None])
def test_a_restore_repairs_lost_rules_without_undoing_a_later_restriction(harness, backup_path, content):
    harness("access", "Bo", "--valid-until", "2040-01-01")
    harness("closed", "2040-02-02")
    harness.rules_path.unlink() if content is None else harness.rules_path.write_text(content)
    with pytest.raises(VoxlatchError, match="no backup is written"):
        harness("backup", backup_path)
    assert "rules of Bo changed after the backup" in harness("restore", backup_path)
    assert harness.access == {"Ada": UNRESTRICTED_ACCESS, "Bo": "disabled", "Leo": "in day"}
    assert "2040-02-02" in harness("closed")


@pytest.mark.parametrize("content", ["{", None])
def test_a_restore_of_a_lost_manifest_keeps_the_later_rules_and_recordings(harness, backup_path, content):
    harness.enroll_people("Mia")("forget", "Leo")
    manifest_path = harness.directory / "roster.json"
    manifest_path.unlink() if content is None else manifest_path.write_text(content)
    harness("restore", backup_path)
    assert harness.access == {"Ada": UNRESTRICTED_ACCESS, "Bo": UNRESTRICTED_ACCESS, "Leo": "no access"}
    assert get_recording_path(harness, b"Mia")


def test_one_person_is_restored_after_a_mistaken_forget(harness, backup_path):
    expected = harness.snapshot.manifest.people[-1]
    harness("forget", "Bo", "Leo")
    stale = harness.copy("stale")
    harness("restore", backup_path, "--person", "leo")
    harness("merge", stale.directory)
    assert harness.access == {"Ada": UNRESTRICTED_ACCESS, "Leo": "in day"}
    assert harness.snapshot.manifest.people[-1] == expected
    assert get_recording_path(harness, b"Leo")
    with pytest.raises(VoxlatchError, match="Leo is in the roster"):
        harness("restore", backup_path, "--person", "Leo")


@pytest.mark.parametrize("card_change", ["revoked", "reassigned"])
def test_a_restored_person_regains_nothing_that_was_revoked_separately(harness, backup_path, card_change):
    harness("access", "Leo", "--valid-until", "2040-01-01", *["--no-card"] * (card_change == "revoked"))
    harness("forget", "Leo")
    if card_change == "reassigned":
        set_card(harness, "Bo", CARD)
    harness("restore", backup_path, "--person", "Leo")
    assert (harness.access["Leo"], harness.snapshot.manifest.people[-1].card) == ("disabled", None)


def test_an_encrypted_backup_needs_its_passphrase(harness, tmp_path):
    (passphrase_path := tmp_path / "passphrase").write_bytes("pässword\r\n".encode("utf-8-sig"))
    harness("backup", path := tmp_path / "backup.age", "--passphrase-file", passphrase_path)
    assert not zipfile.is_zipfile(path)
    restored = RosterHarness(tmp_path / "restored")
    with pytest.raises(VoxlatchError, match="passphrase is needed"):
        restored("restore", path)
    passphrase_path.write_text("wrong")
    with pytest.raises(VoxlatchError, match="wrong passphrase"):
        restored("restore", path, "--passphrase-file", passphrase_path)
    passphrase_path.write_text("pässword")
    restored("restore", path, "--passphrase-file", passphrase_path)
    assert restored.files == harness.files


def test_a_damaged_backup_changes_nothing_or_restores_correctly(harness, backup_path, tmp_path):
    content, expected = backup_path.read_bytes(), harness.files
    bit_flips = (
        content[:index] + bytes([content[index] ^ 16]) + content[index + 1 :]
        for index in range(3, len(content), 211)
    )
    error_count = 0
    for damaged in [b"", content[:-30], *bit_flips]:
        backup_path.write_bytes(damaged)
        try:
            harness("restore", backup_path)
        except VoxlatchError:
            error_count += 1
        assert harness.files == expected
    assert error_count > 2


def test_a_backup_names_a_damaged_recording_and_overwrites_no_other_file(harness, tmp_path):
    with pytest.raises(VoxlatchError, match="not an archive"):
        harness("backup", harness.rules_path)
    get_recording_path(harness, b"Ada").write_bytes(b"A")
    with pytest.raises(VoxlatchError, match="a recording of Ada"):
        harness("backup", path := tmp_path / "backup.zip")
    (restored := RosterHarness(tmp_path / "restored"))("restore", path)
    assert restored.access == harness.access


def test_attendance_is_backed_up_and_exported_with_the_roster(tmp_path):
    harness = RosterHarness(shutil.copytree(FORMATS / "roster-2", tmp_path / "roster"))
    database, restored_database = shutil.copy(FORMATS / "attendance-3.db", tmp_path), str(tmp_path / "new.db")
    harness("backup", path := tmp_path / "backup.zip", "--db", database)
    harness("restore", path, "--db", restored_database)
    assert export_sheets(restored_database, "Synthetic awb") == export_sheets(database, "Synthetic awb") != {}
    with pytest.raises(VoxlatchError, match="already has records"):
        harness("restore", path, "--db", database)

    harness("export-person", "synthetic AWB", export_path := tmp_path / "awb.zip", "--db", database)
    with zipfile.ZipFile(export_path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    recordings = harness.snapshot.manifest.people[0].recordings
    assert sum(name.endswith(".wav") for name in files) == len(recordings) > 30
    assert json.loads(files["person.json"])["access"] == UNRESTRICTED_ACCESS
    assert all(b"Synthetic awb" in files[name] for name in ("rules.toml", "attendance/events.csv"))
    assert not any(b"Synthetic slt" in content for content in files.values())
    assert not export_path.stat().st_mode & 0o077

    harness("forget", "Synthetic awb")
    assert "attendance (4 files)." in harness("export-person", "Synthetic awb", export_path, "--db", database)
    with pytest.raises(VoxlatchError, match="nobody called"):
        harness("export-person", "Nobody", export_path, "--db", database)
