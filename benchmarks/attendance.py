"""Times attendance's intake, pages and commands on generated events, at a usual size and ten times it.

    python -m benchmarks.attendance [--postgres] [--alternating] [--size usual|large]

Needs Mosquitto, and PostgreSQL for --postgres. The exit status is 1 when a target is missed.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path
from urllib.request import urlopen

import psutil
from sqlalchemy import func, select

from tests.attendance.harness import COMMAND, AttendanceServer, make_event, make_health, store_payloads
from tests.harnesses.broker import Mosquitto, MqttObserver
from tests.harnesses.postgres import Postgres
from tests.harnesses.waiting import wait_until
from voxlatch_attendance.ingest.writer import store_messages
from voxlatch_attendance.messages import Event
from voxlatch_attendance.store import schema, summaries
from voxlatch_attendance.store.corrections import add_presence_event, ignore_event
from voxlatch_attendance.store.database import Database, update_site
from voxlatch_attendance.timekeeping.site import DAY_MS, HOUR_MS, get_now_ms, ms_to_datetime

SIZES = {"usual": (40, 100_000), "large": (400, 1_000_000)}  # people, events
DOOR_COUNT = 100
DAY_COUNT = 365
LIVE_EVENT_COUNT = 20_000
MAX_IN_FLIGHT = 400  # with those stored but not yet acknowledged, under the 1,000 past which Mosquitto drops
MAX_HELP_MS, MAX_PAGE_MS, MIN_EVENTS_PER_S = 200, 200, 2000
missed_targets = []


def report_result(label, value, unit, used_cpu_ms=None, *, maximum=None, minimum=None):
    is_missed = (maximum and value > maximum) or (minimum and value < minimum)
    missed_targets.extend([label] if is_missed else [])
    cpu = "" if used_cpu_ms is None else f"  CPU {used_cpu_ms:7,.0f} ms"
    print(f"  {label:64}{value:9,.0f} {unit}{cpu}{'  MISSED' if is_missed else ''}", flush=True)


def generate_events(person_count, event_count, last_seq):
    """Yield a year of events up to now, in which each person enters and exits about three times a day."""
    rng = random.Random(1)
    start_ms = get_now_ms() - DAY_COUNT * DAY_MS
    inside = [False] * person_count
    for number in range(event_count):
        person = rng.randrange(person_count)
        event_type = rng.choices(["granted", "denied", "alarm"], [95, 4.9, 0.1])[0]
        leaving = inside[person]
        inside[person] ^= event_type == "granted"
        door = f"door-{rng.randrange(leaving, DOOR_COUNT, 2)}"
        last_seq[door] += 1
        yield Event(
            id=str(uuid.UUID(int=rng.getrandbits(128))),
            time=ms_to_datetime(start_ms + number * DAY_COUNT * DAY_MS // event_count),
            door=door,
            event_type=event_type,
            seq=last_seq[door],
            epoch="one",
            speaker=f"Person {person}" if event_type == "granted" else None,
            score=round(rng.uniform(3, 9), 2),
            resembles=f"Person {person}" if event_type == "denied" else None,
            reason={"granted": "voice", "denied": "wrong_digits", "alarm": "forced"}[event_type],
            direction="out" if leaving else "in",
        )


def fill_database(database, person_count, event_count):
    last_seq = {f"door-{number}": 0 for number in range(DOOR_COUNT)}
    events = generate_events(person_count, event_count, last_seq)
    while batch := list(islice(events, 20_000)):
        with database.begin_transaction() as connection:
            store_messages(connection, batch, get_now_ms())
    store_payloads(
        database,
        *(make_health(door=door, last_seq=seq, interval_s=HOUR_MS / 1000) for door, seq in last_seq.items()),
    )
    with database.begin_transaction() as connection:
        update_site(connection, time_zone="Europe/Berlin")
        columns = schema.events.c
        query = select(columns.id, columns.speaker, columns.time_ms).where(
            columns.number % 1000 == 0, columns.person != ""
        )
        for event_id, name, time_ms in connection.execute(query).all():
            ignore_event(connection, event_id, "", get_now_ms())
            add_presence_event(
                connection, name, "seen", ms_to_datetime(time_ms).isoformat(), "", get_now_ms()
            )
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")  # as autovacuum would have during the year
    return last_seq


def get_cpu_ms(process, children=False):
    times = process.cpu_times()
    return 1000 * (times.children_user + times.children_system if children else times.user + times.system)


def time_pages(server, month):
    process = psutil.Process(server.process.pid)
    paths = [
        "",
        f"month?month={month}",
        "month",
        f"person?name=Person+7&month={month}",
        "events",
        "events?kind=alarms",
        "events?kind=refusals",
        "events?kind=refusals&door=door-7",
        "events?kind=alarms&person=Person+7&door=door-7",
        f"events?door=door-7&day={month}-10",
    ]
    for path in [*paths, "doors", *(f"{sheet}.csv?month={month}" for sheet in ("totals", "days", "events"))]:
        times, before_ms = [], get_cpu_ms(process)
        for _ in range(7):
            start = time.perf_counter()
            with urlopen(server.url + path) as response:
                response.read()
            times.append(1000 * (time.perf_counter() - start))
        used_ms = (get_cpu_ms(process) - before_ms) / len(times)
        label = f"/{path} (first {times[0]:.0f})"
        report_result(
            label, statistics.median(times), "ms", used_ms, maximum=None if ".csv" in path else MAX_PAGE_MS
        )


def time_intake(server, broker, database, person_count, last_seq):
    """Measure from the first publish until the last event is on disk, with default broker limits."""
    rng = random.Random(2)
    numbers = {door: count(seq + 1) for door, seq in last_seq.items()}
    bodies = (
        make_event(
            speaker=f"Person {rng.randrange(person_count)}", door=door, epoch="one", seq=next(numbers[door])
        )
        for door in rng.choices(list(numbers), k=LIVE_EVENT_COUNT)
    )
    messages = [(f"voxlatch/{body['door']}/event", json.dumps(body)) for body in bodies]

    def get_last_number():
        with database.connect() as connection:
            return connection.scalar(select(func.max(schema.events.c.number)))

    process, before = psutil.Process(server.process.pid), get_last_number()
    with MqttObserver(broker.build_settings(), "nothing") as sender:
        before_ms, start = get_cpu_ms(process), time.perf_counter()
        for sent, (topic, payload) in enumerate(messages):
            if sent % 100 == 0:
                wait_until(lambda sent=sent: sent - (get_last_number() - before) < MAX_IN_FLIGHT)
            sender.client.publish(topic, payload, 1)
        wait_until(lambda: get_last_number() - before == LIVE_EVENT_COUNT)
        rate = LIVE_EVENT_COUNT / (time.perf_counter() - start)
    report_result(
        f"intake of {LIVE_EVENT_COUNT:,} events",
        rate,
        "/s",
        get_cpu_ms(process) - before_ms,
        minimum=MIN_EVENTS_PER_S,
    )
    report_result("serve's memory", process.memory_info().rss / 1e6, "MB")


def time_command(label, *arguments, runs=1, maximum=None):
    times, before_ms = [], get_cpu_ms(psutil.Process(), children=True)
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([COMMAND, *arguments], stdout=subprocess.DEVNULL, check=True)
        times.append(1000 * (time.perf_counter() - start))
    used_ms = (get_cpu_ms(psutil.Process(), children=True) - before_ms) / runs
    report_result(label, statistics.median(times), "ms", used_ms, maximum=maximum)


def time_commands(location, month):
    db = "--db", location
    time_command("--help", "--help", runs=7, maximum=MAX_HELP_MS)
    time_command("export --month", "export", *db, "--month", month)
    time_command("export", "export", *db)
    time_command("export --totals", "export", *db, "--totals")
    time_command("export --events", "export", *db, "--events")
    time_command("settings", "settings", *db)
    time_command("correct", "correct", "Person 7", "out", f"{month}-10 17:00", *db)
    time_command("undo", "undo", "1", *db)
    time_command("erase", "erase", "Person 7", *db, "--yes")
    time_command("purge", "purge", "--before", f"{month}-01", *db, "--yes")


def run_benchmark(person_count, event_count, postgres, alternating):
    engine = "PostgreSQL" if postgres else "SQLite"
    print(f"{engine}: {person_count} people, {event_count:,} events, {DOOR_COUNT} doors")
    month = f"{ms_to_datetime(get_now_ms() - 45 * DAY_MS):%Y-%m}"
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        location = (
            stack.enter_context(Postgres()).create_database()
            if postgres
            else str(directory / "attendance.db")
        )
        database = stack.enter_context(Database(location, create=True))
        last_seq = fill_database(database, person_count, event_count)
        with database.begin_transaction() as connection:
            update_site(connection, alternating_doors=list(last_seq) if alternating else [])
        start, before_ms = time.perf_counter(), get_cpu_ms(psutil.Process())
        summaries.refresh_summaries(database, get_now_ms())
        used_ms = get_cpu_ms(psutil.Process()) - before_ms
        report_result("summing up every month", 1000 * (time.perf_counter() - start), "ms", used_ms)
        if not postgres:
            report_result("database file", Path(location).stat().st_size / 1e6, "MB")
        with Mosquitto(directory) as broker, AttendanceServer(directory, broker.url, location) as server:
            time_pages(server, month)
            time_intake(server, broker, database, person_count, last_seq)
        time_commands(location, month)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--alternating", action="store_true", help="infer the direction of every passage")
    parser.add_argument("--size", choices=SIZES)
    options = parser.parse_args()
    for size in [options.size] if options.size else SIZES:
        run_benchmark(*SIZES[size], options.postgres, options.alternating)
    sys.exit(f"missed: {', '.join(missed_targets)}" if missed_targets else 0)
