import json
import sqlite3

import pytest

from voxlatch.daemon.journal import Journal

FORMAT_1 = """
CREATE TABLE journal (epoch TEXT NOT NULL, delivered INTEGER NOT NULL);
CREATE TABLE events (seq INTEGER PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO journal VALUES ('first-card', 7);
INSERT INTO events VALUES (7, '{"id": "a"}'), (8, '{"id": "b"}');
PRAGMA user_version = 1;
"""


def test_sequence_numbers_continue_after_a_restart_and_only_the_last_events_are_kept(tmp_path):
    first = Journal(tmp_path / "journal", 3)
    assert (first.first_seq, first.last_seq) == (1, 0)
    first.append([{"id": "a"}, {"id": "b"}])
    reopened = Journal(tmp_path / "journal", 3)
    reopened.append([{"id": "c"}, {"id": "d"}])
    events = [json.loads(body) for _, body in reopened.read(0, 99)]
    assert events == [{"id": id, "seq": seq, "epoch": first.epoch} for seq, id in enumerate("bcd", 2)]


def test_a_new_journal_has_a_new_epoch(tmp_path):
    assert Journal(tmp_path / "one", 9).epoch != Journal(tmp_path / "two", 9).epoch


def test_the_file_stops_growing_at_its_capacity(tmp_path):
    sizes = []
    for _ in range(4):
        journal = Journal(tmp_path / "journal", 500)
        for _ in range(10):
            journal.append([{"text": "x" * 200}] * 100)
        journal.close()
        sizes.append((tmp_path / "journal").stat().st_size)
    assert sizes[-1] <= 1.1 * sizes[0]


def test_a_journal_of_format_1_opens(tmp_path):
    sqlite3.connect(tmp_path / "journal").executescript(FORMAT_1)
    journal = Journal(tmp_path / "journal", 9)
    assert (journal.epoch, journal.delivered_seq, journal.read(8, 8)) == (
        "first-card",
        7,
        [(8, '{"id": "b"}')],
    )


def test_a_journal_of_a_later_format_is_rejected(tmp_path):
    sqlite3.connect(tmp_path / "journal").executescript(FORMAT_1.replace("version = 1", "version = 3"))
    with pytest.raises(sqlite3.Error, match="newer voxlatch"):
        Journal(tmp_path / "journal", 9)
