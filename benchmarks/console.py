"""The console's speed: its pages with a large roster, a block at a running door, and an enrollment.

    python -m benchmarks.console [pages] [block] [enrollment] [--corpus DIR] [--people 1000] [--voices 40]

`pages` leaves out the network and the browser. The others need the corpus, Chromium, sshd and Mosquitto.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.attendance import fill_database
from tests.harnesses.console import create_client, open_services, submit_form
from tests.harnesses.console_site import ConsoleSite
from tests.harnesses.speech import PHRASE_SPEAKERS, DigitSpeaker, PhraseSpeaker
from tests.harnesses.trainer import COMMAND
from voxlatch.daemon.control import send_request
from voxlatch.roster.manifest import read_manifest
from voxlatch_attendance.store.summaries import refresh_summaries
from voxlatch_attendance.timekeeping.site import get_now_ms
from voxlatch_trainer.admin.staff_csv import parse_staff_list
from voxlatch_trainer.admin.staff_import import import_staff
from voxlatch_trainer.console.app import create_app
from voxlatch_trainer.console.roles import Role

PARTS = ("pages", "block", "enrollment")
REPEAT_COUNT = 5
POLL_INTERVAL_S = 0.05
SETTLE_S = 3
EVENT_COUNT = 100_000


def measure_seconds(action):
    start_s = time.perf_counter()
    action()
    return time.perf_counter() - start_s


def print_durations(label, durations_s):
    median_ms, max_ms = 1000 * statistics.median(durations_s), 1000 * max(durations_s)
    print(f"{label:<44} median {median_ms:6.0f} ms  max {max_ms:6.0f} ms", flush=True)


def import_people(roster_directory, count):
    rows = "".join(f"Person {index}\n" for index in range(count))
    import_staff(roster_directory, parse_staff_list(f"name\n{rows}".encode()))


def measure_pages(directory, person_count):
    with open_services(directory) as services:
        import_people(services.options.roster_directory, person_count)
        fill_database(services.database, person_count, EVENT_COUNT)
        refresh_summaries(services.database, get_now_ms())
        client = create_client(create_app(services, lambda: None), services, "Owner", Role.ADMINISTRATOR)
        member_url = f"/manage/people/{services.roster.get_snapshot().history.members['Person 0']}"

        def get_page(url):
            assert client.get(url).status_code == 200

        pages = ("people", "people?search=99", "people/new", "rules", "doors", "audit")
        for url in (*(f"/manage/{page}" for page in pages), member_url, "/", "/month", "/events"):
            print_durations(url, [measure_seconds(partial(get_page, url)) for _ in range(REPEAT_COUNT)])

        def submit_action(action):
            get_page(submit_form(client, f"{member_url}/blocked", action=action).location)

        durations_s = [measure_seconds(partial(submit_action, action)) for action in ("block", "unblock") * 3]
        print_durations("a block, and the page after it", durations_s)


def enroll_voices(site, corpus, count):
    speakers = sorted(path.name for path in (corpus / "digits").iterdir() if path.name not in PHRASE_SPEAKERS)
    for name in speakers[-count:]:
        DigitSpeaker(corpus, name).copy_digits(site.directory / "people" / name / "digits")
    command = [*COMMAND, "enroll", "--from", site.directory / "people", "--roster", site.roster, "--force"]
    subprocess.run(command, capture_output=True, check=True)


def measure_block(site):
    """Time each block, from its request until the running daemon uses the revision that it made.

    The browser shows no page meanwhile, since it would take the processor from the console and the door.
    """
    page = site.open_page("manage/people").page
    page.locator("tbody a").first.click()
    site.tab.wait_for_delivery()
    url, token = f"{page.url}/blocked", page.locator("[name=token]").first.input_value()
    page.goto("about:blank")

    def submit_action(action):
        revision = read_manifest(site.roster).revision
        assert page.request.post(url, form={"action": action, "token": token}).ok
        while send_request(site.door.directory / "state", "status")["roster_revision"] <= revision:
            time.sleep(POLL_INTERVAL_S)

    durations_s = []
    for action in ("block", "unblock") * REPEAT_COUNT:
        durations_s.append(measure_seconds(partial(submit_action, action)))
        time.sleep(SETTLE_S)  # for the door's confirmation to arrive
    print_durations(
        f"a block is in force, {len(read_manifest(site.roster).people):,} people", durations_s[::2]
    )


def measure_enrollment(site, speaker):
    """Time an enrollment at the browser's microphone, with no mistake and no time to read."""
    tab = site.open_page("manage/people")
    tab.start_desk_enrollment("Newcomer")

    def record_phrase():
        for index in range(4):
            site.record_utterance(tab, f"phrase ({index + 1} of 4)", speaker.speak_phrase(None, index))

    def record_digits():
        for index in range(3):
            site.record_utterance(tab, f"round {index + 1} of 3", speaker.speak_count(index))

    def run_trial():
        assert site.run_trial(tab, speaker)

    def save_voice():
        tab.click("Save the voice")
        tab.wait_for_text("is enrolled")
        tab.wait_for_delivery()

    durations_s = {
        step.__name__: measure_seconds(step) for step in (record_phrase, record_digits, run_trial, save_voice)
    }
    for label, duration_s in (durations_s | {"the whole enrollment": sum(durations_s.values())}).items():
        print(f"{label:<44} {duration_s:6.1f} s", flush=True)


def measure_site(directory, options, parts):
    with ConsoleSite(directory) as site:
        site.tab.finish_setup(site.door.config)
        enroll_voices(site, options.corpus, options.voices)
        if "block" in parts:
            measure_block(site)
        if "enrollment" in parts:
            measure_enrollment(site, PhraseSpeaker(options.corpus, PHRASE_SPEAKERS[0]))
        if "block" in parts:
            import_people(site.roster, options.people - len(read_manifest(site.roster).people))
            measure_block(site)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--corpus", type=Path, default=Path("../shared/corpus"))
    parser.add_argument("--people", type=int, default=1000)
    parser.add_argument("--voices", type=int, default=40, help="how many of them have a voice")
    options = parser.parse_args()
    parts = set(options.parts or PARTS)
    if "pages" in parts:
        with tempfile.TemporaryDirectory() as directory:
            measure_pages(Path(directory), options.people)
    if parts - {"pages"}:
        with tempfile.TemporaryDirectory() as directory:
            measure_site(Path(directory), options, parts)


if __name__ == "__main__":
    main()
