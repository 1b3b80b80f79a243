"""Tests of `voxlatch identify`."""

import tracemalloc

import numpy as np

from tests.harnesses.recordings import write_audio_file
from tests.harnesses.trainer import MEMBERS, run_voxlatch_json
from voxlatch import Roster


def test_every_file_gets_a_line_in_order_even_after_an_unreadable_one(tmp_path, roster, speech):
    samples_by_name = {
        "member": speech(MEMBERS[0]),
        "stranger": speech("2035"),
        "silent": np.zeros(9000),
        "tiny": np.zeros(9),
    }
    paths = [
        str(tmp_path / "missing.wav"),
        *(
            str(write_audio_file(tmp_path / f"{name}.wav", samples))
            for name, samples in samples_by_name.items()
        ),
    ]
    error_line, *lines = run_voxlatch_json(
        "identify", *paths, "--all-scores", "--roster", roster, expected_status=1
    )
    assert "No such file" in error_line["error"]
    assert [line["file"] for line in (error_line, *lines)] == paths
    assert [(line["accepted"], line["speaker"], line["reason"]) for line in lines] == [
        (True, MEMBERS[0], "voice"),
        (False, None, "stranger"),
        (False, None, "no_speech"),
        (False, None, "no_speech"),
    ]
    assert {frozenset(line["scores"]) for line in lines} == {frozenset(MEMBERS)}
    assert max(lines[0]["scores"], key=lines[0]["scores"].get) == MEMBERS[0]


def test_memory_does_not_grow_with_a_recordings_length(roster, speech, tmp_path):
    opened_roster, peak_bytes = Roster.open(roster), []
    for repeat_count in (3, 15):
        path = write_audio_file(tmp_path / "long.wav", np.tile(speech("2035"), repeat_count))
        tracemalloc.start()
        assert not opened_roster.identify(path).accepted
        opened_roster.identify_with_scores(path)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[1] < 1.3 * peak_bytes[0]
