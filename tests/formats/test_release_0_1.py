"""Files that a release stored must keep their meaning in every later one. Never regenerate these files.

All were written by 0.1.0, from the demo's synthetic voices:

- `roster-1`, `roster-1-fused`, `roster-1-pca-ggmm`: slt, enrolled from the greeting, by each recipe.
- `roster-1-digits`: slt likewise, and awb from the greeting and three utterances of each digit.
- `state-1`: a door's state directory. Its journal has seven events, of which the broker got the first four.
- `attendance-1.db`: those four events, a site's settings, and a correction of each kind.
"""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from msgspec import msgpack

from tests.harnesses.broker import Mosquitto, MqttObserver
from tests.harnesses.daemon import CHALLENGE_LOCK, DaemonHarness, make_silence
from tests.harnesses.demo_voices import FORMATS, VOICES, read_clip, run_challenge, speak_digits
from tests.harnesses.exports import export_columns, invoke_attendance
from tests.harnesses.trainer import run_voxlatch, run_voxlatch_json
from tests.harnesses.waiting import wait_until
from voxlatch import Roster
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.roster.manifest import get_model_path, write_model

SLT_CLIP, AWB_CLIP = VOICES / "slt/enrolment.opus", VOICES / "awb/enrolment.opus"
EPOCH = "9561090b-1e6a-4bf5-b31d-3e9d904e8e7e"


def test_a_format_1_roster_identifies_its_speaker_before_and_after_a_rebuild(tmp_path):
    roster = shutil.copytree(FORMATS / "roster-1", tmp_path / "roster")
    member, impostor = run_voxlatch_json("identify", SLT_CLIP, AWB_CLIP, "--all-scores", "--roster", roster)
    assert (member["speaker"], impostor["speaker"]) == ("Synthetic slt", None)
    assert member["scores"]["Synthetic slt"] > 0 > impostor["scores"]["Synthetic slt"]
    assert run_voxlatch_json("list", "--roster", roster)[0]["rules"] == "any door, mon-fri 08:00-18:00"
    run_voxlatch("rebuild", "--recipe", "gmm", "--roster", roster)
    assert run_voxlatch_json("identify", SLT_CLIP, "--roster", roster)[0]["speaker"] == "Synthetic slt"


@pytest.mark.parametrize("recipe", ["fused", "pca-ggmm"])
def test_a_format_1_roster_of_another_recipe_accepts_its_speaker_and_rejects_an_impostor(tmp_path, recipe):
    roster = shutil.copytree(FORMATS / f"roster-1-{recipe}", tmp_path / "roster")
    member, impostor = run_voxlatch_json("identify", SLT_CLIP, AWB_CLIP, "--roster", roster)
    assert (member["speaker"], impostor["speaker"]) == ("Synthetic slt", None)


def test_a_roster_of_format_1_with_a_network_is_scored_by_its_gmm_until_a_rebuild(tmp_path):
    """`roster-1`, with a network added as 0.1.0 stored one."""
    roster = shutil.copytree(FORMATS / "roster-1", tmp_path / "roster")
    manifest = json.loads((roster / "roster.json").read_text())
    (person,) = manifest["people"]
    background, voice = (
        msgpack.decode(get_model_path(roster, digest).read_bytes())[1]
        for digest in (manifest["background"], person["voice"])
    )
    back_end = {
        "mean": QuantizedArray.quantize(np.zeros(64)),
        "whitening": QuantizedArray.quantize(np.eye(64)),
    }
    background["engines"].append({"type": "embeddings"} | back_end)
    background["weights"].append(0.01)
    voice["embedding"] = QuantizedArray.quantize(np.ones(64))
    manifest["background"], person["voice"] = (
        write_model(roster, msgpack.encode((1, model))) for model in (background, voice)
    )
    manifest["network"] = write_model(roster, b"an ONNX file")
    (roster / "roster.json").write_text(json.dumps(manifest))

    for command, model_count in (((), 3), (("set", "--stranger-rate", "0.002"), 3), (("rebuild",), 2)):
        if command:
            output = run_voxlatch(*command, "--roster", roster).stderr
        opened = Roster.open(roster)
        assert [opened.identify(clip).speaker for clip in (SLT_CLIP, AWB_CLIP)] == ["Synthetic slt", None]
        assert len(opened.manifest.models) == model_count
    assert "voxlatch background --embedder" in output


def test_stored_digits_answer_a_challenge_before_and_after_a_rebuild(tmp_path):
    roster = shutil.copytree(FORMATS / "roster-1-digits", tmp_path / "roster")
    answer = np.concatenate([speak_digits("4915"), make_silence(2)])

    def get_accepted_speakers():
        opened = Roster.open(roster)
        return [opened.visit().answer(answer, prompt).speaker for prompt in ("4915", "1669")]

    assert get_accepted_speakers() == ["Synthetic awb", None]
    run_voxlatch("rebuild", "--roster", roster)
    assert get_accepted_speakers() == ["Synthetic awb", None]
    rows = run_voxlatch_json("list", "--roster", roster)
    assert {row["name"]: row["digits"] for row in rows} == {"Synthetic awb": True, "Synthetic slt": False}


def test_an_impostor_whom_the_stored_threshold_accepted_is_rejected():
    (verdict,) = run_voxlatch_json(
        "identify", VOICES / "rms/greeting.opus", "--roster", FORMATS / "roster-1-digits"
    )
    assert not verdict["accepted"]


def test_stored_digits_open_a_door_that_is_upgraded_before_its_workstation(tmp_path):
    settings = {"lock": CHALLENGE_LOCK, "loudspeaker": {"device": "unused"}}
    with DaemonHarness(tmp_path, FORMATS / "roster-1-digits", **settings) as door:
        event = run_challenge(door.seed_prompts().start(piped=True), read_clip("awb/greeting"))
    assert (event["event_type"], event["speaker"]) == ("granted", "Synthetic awb")


@pytest.mark.parametrize("name", ["roster-1-digits", "roster-1-fused"])
def test_a_phrase_can_be_added_without_reenrollment(tmp_path, name):
    roster = shutil.copytree(FORMATS / name, tmp_path / "roster")
    run_voxlatch("enroll", "Synthetic slt", "--phrase", VOICES / "slt/phrase.opus", "--roster", roster)
    (verdict,) = run_voxlatch_json("identify", VOICES / "slt/says-phrase.opus", "--roster", roster)
    assert (verdict["speaker"], verdict["reason"]) == ("Synthetic slt", "phrase")


def test_a_speaker_can_be_enrolled_in_a_roster_without_recordings(tmp_path):
    roster = shutil.copytree(
        FORMATS / "roster-1", tmp_path / "roster", ignore=shutil.ignore_patterns("recordings")
    )
    run_voxlatch("enroll", "Synthetic awb", AWB_CLIP, "--roster", roster)
    verdicts = run_voxlatch_json("identify", SLT_CLIP, VOICES / "awb/greeting.opus", "--roster", roster)
    assert [verdict["speaker"] for verdict in verdicts] == ["Synthetic slt", "Synthetic awb"]


def test_a_door_delivers_replays_and_continues_a_journal_of_format_1(tmp_path):
    journal_path = shutil.copy(FORMATS / "state-1/journal.sqlite", tmp_path)
    with closing(sqlite3.connect(journal_path)) as journal:
        stored = [json.loads(body) for (body,) in journal.execute("SELECT body FROM events ORDER BY seq")]
    assert len(stored) == 7
    shutil.copytree(FORMATS / "state-1", tmp_path / "state")
    with (
        Mosquitto(tmp_path) as broker,
        MqttObserver(broker.build_settings()) as observer,
        DaemonHarness(tmp_path, FORMATS / "roster-1-digits", mqtt={"url": broker.url}).start(
            piped=True
        ) as door,
    ):
        wait_until(lambda: len(observer.get_payloads("voxlatch/front/event")) >= 3, "the undelivered events")
        assert observer.get_json_payloads("voxlatch/front/event") == stored[4:]
        observer.publish("voxlatch/front/resend", {"epoch": EPOCH, "first_seq": 1, "last_seq": 7})
        wait_until(lambda: len(observer.get_payloads("voxlatch/front/replay")) >= 7, "the replay")
        assert observer.get_json_payloads("voxlatch/front/replay") == stored
        door.feed(read_clip("slt/greeting"), make_silence(3))
        event = door.wait_for_event("granted")
        assert (event["epoch"], event["seq"]) == (EPOCH, 8)


def test_an_attendance_database_of_revision_1_keeps_its_settings_events_and_corrections(tmp_path):
    database = shutil.copy(FORMATS / "attendance-1.db", tmp_path)

    settings = invoke_attendance(database, "settings")
    assert all(value in settings for value in ("Europe/Berlin", "04:00", "14 hours"))
    assert export_columns(database, "seq event_type speaker reason score time", "--events") == [
        ("1", "granted", "Synthetic awb", "challenge", "8.9", "2027-01-02T14:36:23.731+00:00"),
        ("2", "denied", "", "wrong_digits", "6.92", "2027-01-02T14:36:23.863+00:00"),
        ("3", "granted", "Synthetic slt", "voice", "25.66", "2027-01-02T14:36:24.258+00:00"),
        ("4", "granted", "Synthetic awb", "voice", "25.04", "2027-01-02T14:36:24.296+00:00"),
    ]
    assert set(export_columns(database, "door direction epoch", "--events")) == {("front", "in", EPOCH)}
    assert export_columns(database, "number local_time person action event_id note", "--corrections") == [
        ("1", "2026-12-30 08:00:00", "Synthetic slt", "in", "", "The door was off"),
        ("2", "2026-12-30 16:30:00", "Synthetic slt", "out", "", ""),
        ("3", "2026-12-31 10:00:00", "Synthetic kal", "seen", "", "Über den Hof"),
        (
            "4",
            "2027-01-02 15:36:24",
            "Synthetic awb",
            "ignore",
            export_columns(database, "id", "--events")[3][0],
            "Came in twice",
        ),
    ]
    assert export_columns(database, "date person last_seen hours") == [
        ("2026-12-30", "Synthetic slt", "2026-12-30 16:30:00", "8.5"),
        ("2026-12-31", "Synthetic kal", "2026-12-31 10:00:00", ""),
        ("2027-01-02", "Synthetic awb", "2027-01-02 15:36:23", ""),
        ("2027-01-02", "Synthetic slt", "2027-01-02 15:36:24", ""),
    ]
