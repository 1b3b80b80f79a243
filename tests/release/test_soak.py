"""A day of audio, as fast as the daemon consumes it."""

import itertools
import random
import statistics

import psutil
import pytest

from tests.harnesses.broker import Mosquitto
from tests.harnesses.daemon import DaemonHarness, make_silence
from voxlatch.adapters.audiofile import read_audio
from voxlatch.audio.samples import RATE_HZ

pytestmark = [pytest.mark.release, pytest.mark.timeout(3600)]


def test_memory_is_flat_over_24_hours(tmp_path, corpus, roster):
    rng = random.Random(0)
    speech = [read_audio(path) for path in sorted((corpus / "door/same").glob("*/*"))]
    noises = [read_audio(path)[: 10 * RATE_HZ] for path in sorted((corpus / "noise").iterdir())]
    pauses = [make_silence(seconds) for seconds in (0.3, 2, 20)]
    clips = (rng.choice(kind) for kind in itertools.cycle([speech, pauses, speech, pauses, noises, pauses]))
    with Mosquitto(tmp_path) as broker, DaemonHarness(tmp_path, roster, mqtt={"url": broker.url}) as door:
        process = psutil.Process(door.start(piped=True).process.pid)
        readings_mb, sample_count = [[] for _ in range(24)], 0
        while (hour := sample_count // (3600 * RATE_HZ)) < 24:
            door.feed(clip := next(clips))
            sample_count += len(clip)
            readings_mb[hour].append(process.memory_info().rss / 1e6)
        # The median ignores the brief peak of each decision.
        hourly_mb = [round(statistics.median(hour), 1) for hour in readings_mb]
        print(f"{len(door.read_events())} events; resident MB by the hour: {hourly_mb}")
        assert len(door.read_events("granted")) > 24
        assert len(door.read_events("denied")) > 1000
        assert max(hourly_mb) - hourly_mb[0] < 2
        assert process.num_threads() < 12
