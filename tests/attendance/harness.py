"""Payload builders, the command and the subscriber, and a fake door that answers resend requests."""

import csv
import io
import json
import logging
import os
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from tests.harnesses.broker import MqttObserver
from tests.harnesses.waiting import wait_until
from voxlatch_attendance.ingest.subscriber import Subscriber
from voxlatch_attendance.ingest.writer import store_messages
from voxlatch_attendance.messages import decode_message
from voxlatch_attendance.store import csv_export
from voxlatch_attendance.store.reports import Reports
from voxlatch_attendance.timekeeping.site import Period, datetime_to_ms, get_now_ms

READY_MESSAGE = "listening for events"
COMMAND = Path(sys.executable).with_name("voxlatch-attendance")


def parse_utc_ms(text):
    """Return the ISO time `text`, which is in UTC, as milliseconds since the Unix epoch."""
    return datetime_to_ms(datetime.fromisoformat(f"{text}+00:00"))


def make_event(time_text=None, speaker="Ada", **fields):
    """Return an event payload. `time_text` is in UTC, like "2026-03-02T08:00", and defaults to now."""
    time = f"{time_text}:00+00:00" if time_text else datetime.now(UTC).isoformat()
    defaults = {"door": "front", "event_type": "granted", "score": 6.2, "reason": "voice"}
    return {"id": str(uuid.uuid4()), "seq": 1, "time": time, "speaker": speaker} | defaults | fields


def make_health(**fields):
    defaults = {
        "interval_s": 30,
        "epoch": "one",
        "first_seq": 1,
        "last_seq": 0,
        "microphone": "ok",
        "journal": "ok",
    }
    return {"door": "front", "time": datetime.now(UTC).isoformat()} | defaults | fields


def store_payloads(database, *payloads, now_ms=None, retained=False):
    """Store event and health `payloads` as the subscriber does, and return the count of new events."""
    topics = (
        f"voxlatch/{payload['door']}/{'event' if 'id' in payload else 'health'}" for payload in payloads
    )
    messages = [
        decode_message(topic, json.dumps(payload).encode(), retained=retained)
        for topic, payload in zip(topics, payloads, strict=True)
    ]
    with database.begin_transaction() as connection:
        return store_messages(connection, messages, now_ms or get_now_ms())


def make_presence_event(time_text, direction, speaker="Ada", **fields):
    """Return an event at the door for `direction`. `time_text` is in 2026, like "03-02T08:00"."""
    return make_event(f"2026-{time_text}", speaker, direction=direction, door=f"way-{direction}", **fields)


def run_in_transaction(database, action, *arguments, **options):
    with database.begin_transaction() as connection:
        return action(connection, *arguments, **options)


def export_rows(database, kind, period=None, person=None):
    """Return the rows of the CSV export `kind`, as dicts."""
    with database.connect() as connection:
        rows = csv_export.SHEETS[kind](Reports(connection, get_now_ms()), period or Period(), person)
        return parse_csv(b"".join(csv_export.encode_csv(rows)))


def export_days(database, period=None):
    """Return (name, month and day, hours, *notes) for each row of the `days` export."""
    return [
        (row["person"], row["date"][5:], float(row["hours"]) if row["hours"] else None, *notes)
        for row in export_rows(database, "days", period)
        for notes in [filter(None, row["notes"].split(" / "))]
    ]


def run_attendance(*arguments, **environment):
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, input=b"", capture_output=True, env=os.environ | environment, timeout=60)


def parse_csv(content, delimiter=","):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=delimiter))


class AttendanceServer:
    """A context manager that runs `voxlatch-attendance serve` as a process, logging to `directory`."""

    def __init__(self, directory, broker_url, location, *options, listen="127.0.0.1:0", **env):
        self._log_path = directory / f"serve-{uuid.uuid4().hex}.log"
        self._command = [COMMAND, "serve", "--broker", broker_url, "--db", location, *options]
        self._command += ["--listen", listen] if listen else []
        self._env = os.environ | env

    def wait_for_log(self, expected_text):
        wait_until(
            lambda: expected_text in self.log or self.process.poll() is not None,
            f"{expected_text!r} in the log",
        )
        assert expected_text in self.log, self.log

    @property
    def log(self):
        return self._log_path.read_text()

    def __enter__(self):
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, stderr=log, env=self._env)
        try:
            self.wait_for_log(READY_MESSAGE)
        except BaseException:
            self.process.kill()
            raise
        self.url = self.process.stdout.readline().decode().split()[-1]
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()
        assert "Traceback" not in self.log, self.log


class SubscriberThread:
    """A context manager that runs a `Subscriber` in this process, and enters once it logs `ready_message`."""

    def __init__(self, database, broker_settings, ready_message=READY_MESSAGE):
        self._subscriber = Subscriber(database, broker_settings)
        self._ready_message = ready_message
        self._handler = logging.StreamHandler(io.StringIO())
        self._stop_event = threading.Event()

    @property
    def error_message(self):
        return self._subscriber.error_message

    @property
    def log(self):
        return self._handler.stream.getvalue()

    def wait_for_log(self, expected_text):
        wait_until(lambda: expected_text in self.log or self._future.done(), f"{expected_text!r} in the log")
        assert expected_text in self.log, self.log

    def __enter__(self):
        logging.getLogger().addHandler(self._handler)
        logging.getLogger("voxlatch_attendance").setLevel(logging.INFO)
        self._executor = ThreadPoolExecutor(1)
        self._future = self._executor.submit(self._subscriber.run, self._stop_event.is_set)
        try:
            self.wait_for_log(self._ready_message)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        self._executor.shutdown()
        logging.getLogger("voxlatch_attendance").setLevel(logging.NOTSET)
        logging.getLogger().removeHandler(self._handler)
        self._future.result()  # raises the subscriber's exception, if any
        assert "Traceback" not in self.log, self.log


class ResendResponder(MqttObserver):
    """A fake door that replays `events` on request."""

    def __init__(self, settings, events):
        super().__init__(settings, "voxlatch/front/resend")
        self.requests = []
        self._events = events
        self.client.on_message = self._replay_events

    def _replay_events(self, client, _data, message):
        request = json.loads(message.payload)
        self.requests.append((request["first_seq"], request["last_seq"]))
        for event in self._events:
            if (
                event["epoch"] == request["epoch"]
                and request["first_seq"] <= event["seq"] <= request["last_seq"]
            ):
                client.publish("voxlatch/front/replay", json.dumps(event), 1)


def make_working_month(month):
    """Return the events of 23 workdays of 8 hours and 20 minutes in `month` of 2026."""
    return [
        make_presence_event(f"{month}-{day:02}T{time}", direction)
        for day in range(1, 24)
        for time, direction in [("08:00", "in"), ("16:20", "out")]
    ]
