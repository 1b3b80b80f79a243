"""Ten thousand spoken entries, while the broker, the daemon and attendance are killed in turn."""

import json
import random
import time
from contextlib import ExitStack

import pytest

from tests.harnesses.attendance import AttendanceHarness
from tests.harnesses.broker import Mosquitto
from tests.harnesses.daemon import DaemonHarness
from tests.harnesses.speech import SampleClips
from tests.harnesses.waiting import wait_until
from voxlatch.daemon.failover_journal import JOURNAL_FILE
from voxlatch.daemon.journal import Journal

pytestmark = [pytest.mark.release, pytest.mark.timeout(3600)]


def test_no_event_is_lost_or_duplicated(tmp_path, corpus, roster):
    clips, rng = SampleClips(corpus, roster), random.Random(0)
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(tmp_path))
        attendance = stack.enter_context(AttendanceHarness(tmp_path, broker))
        door = stack.enter_context(
            DaemonHarness(tmp_path, roster, lock=None, mqtt={"url": broker.url, "health_s": 2})
        )

        def feed_entries(count):
            for _ in range(count):
                door.feed(clips.member)

        door.start(piped=True)
        while len(door.read_events()) < 8500:
            feed_entries(rng.randrange(300))
            broker.kill()
            feed_entries(rng.randrange(100))
            if rng.random() < 0.5:
                door.kill()
                door.start(piped=True)
            broker.start()
            wait_until(lambda: door.get_status()["broker"] == "ok")
            feed_entries(rng.randrange(300))
            target = rng.choice([door, attendance])
            target.kill()
            door.start(piped=True) if target is door else attendance.start()
        # The last events overflow the broker's queue, so only the heartbeat shows that they exist.
        attendance.kill()
        initial_count = len(door.read_events())
        while len(door.read_events()) < initial_count + 1500:
            feed_entries(100)
        time.sleep(2)
        wait_until(lambda: door.get_status()["undelivered"] == 0)
        attendance.start()
        rows = Journal(tmp_path / "state" / JOURNAL_FILE, 100_000).read(1, 100_000)
        ids = [json.loads(body)["id"] for _, body in rows]
        assert [seq for seq, _ in rows] == list(range(1, len(ids) + 1))
        assert len(ids) >= 10_000
        assert {event["id"] for event in door.read_events()} <= set(ids)
        wait_until(lambda: len(attendance.export_rows("--events")) >= len(ids), "attendance to catch up", 300)
        assert sorted(row["id"] for row in attendance.export_rows("--events")) == sorted(ids)
        print(f"{len(ids)} events; the daemon started {door.read_log().count('is ready')} times")
