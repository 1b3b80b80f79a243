"""The web pages in a real Chromium."""

import os
import re
import subprocess
import threading
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
from werkzeug.serving import make_server

from tests.attendance.harness import (
    AttendanceServer,
    export_days,
    export_rows,
    make_event,
    make_health,
    make_presence_event,
    parse_csv,
    parse_utc_ms,
    run_in_transaction,
    store_payloads,
)
from tests.harnesses.audio import MICROPHONE, AudioHarness
from tests.harnesses.broker import MqttObserver
from tests.harnesses.browser import DESKTOP, PHONE, launch_chromium
from tests.harnesses.daemon import CONTACT, DaemonHarness
from tests.harnesses.speech import SampleClips
from tests.harnesses.trainer import COMMAND
from voxlatch_attendance.store.corrections import add_absence
from voxlatch_attendance.store.erasure import erase_person
from voxlatch_attendance.timekeeping.site import Period, get_now_ms
from voxlatch_attendance.web.app import create_app
from voxlatch_attendance.web.security import MAX_WRONG_PASSWORDS, RequestGuards

PASSWORD = "open sesame"
MARKUP = '<b onmouseover="alert(1)">A/B & ?#</b>'
NARROW_PHONE = {"width": 320, "height": 640}
FIND_LAYOUT_FAULTS = """(fontSize) => {
    document.documentElement.style.fontSize = fontSize;
    document.body.style.fontFamily = "DejaVu Sans";
    const isClipped = (box) => box.scrollWidth > box.clientWidth + 1;
    const isSmall = (button) => button.getBoundingClientRect().height < 44;
    const select = (selector) => [...document.querySelectorAll(selector)];
    return [
        ...select("html, section, .rows, .grid td, .button, button").filter(isClipped),
        ...select("button, .button, nav a, .downloads a").filter(isSmall),
    ].map((element) => element.outerHTML.slice(0, 80));
}"""


def count_tappable_buttons(page):
    return page.locator("main button").evaluate_all("""(buttons) => buttons.filter((button) => {
        const { x, y, width, height } = button.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === button;
    }).length""")


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


def open_page(browser):
    with browser.new_page(viewport=PHONE, http_credentials={"username": "a", "password": PASSWORD}) as page:
        yield page


@pytest.fixture(scope="module")
def shared_page(browser):
    yield from open_page(browser)


@pytest.fixture
def page(shared_page):
    """A tab that the tests share, because each new one starts several processes."""
    shared_page.set_viewport_size(PHONE)
    yield shared_page
    shared_page.goto("about:blank")  # stops the polling


@pytest.fixture
def isolated_page(browser):
    """A new tab, for a test that installs a clock, a script or listeners."""
    yield from open_page(browser)


@pytest.fixture
def server(sqlite, cached_templates):
    """The web application, served from a thread of this process."""
    app = create_app(sqlite, RequestGuards(PASSWORD, ()), lambda: None)
    http_server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=http_server.serve_forever, args=[0.05])
    thread.start()
    yield SimpleNamespace(url=f"http://127.0.0.1:{http_server.port}/")
    http_server.shutdown()
    thread.join()


@pytest.fixture
def server_process(tmp_path, broker, sqlite):
    """The `serve` command, with its subscriber."""
    (tmp_path / "page-password").write_text(f"{PASSWORD}\n")
    with AttendanceServer(tmp_path, broker.url, sqlite.name, CREDENTIALS_DIRECTORY=str(tmp_path)) as process:
        yield process


def test_live_updates_keep_the_focus_and_a_stopped_server_shows_the_stale_banner(
    page, server_process, broker, sqlite
):
    assert page.goto(server_process.url).status == 200
    assert "Nobody" in page.inner_text("#on-site")
    with MqttObserver(broker.build_settings()) as door:
        door.publish("voxlatch/front/health", make_health(microphone="muted"))
        door.publish("voxlatch/front/event", make_event())
    page.locator("#on-site").get_by_role("link", name="Ada").wait_for()
    page.locator("#problems").get_by_text("Microphone fault: muted").wait_for()
    page.locator("#on-site").get_by_role("link", name="Ada").focus()
    store_payloads(sqlite, *(make_event(speaker=f"A{number}") for number in range(30)))
    page.locator("#on-site").get_by_role("link", name="A29").wait_for()
    assert page.evaluate("document.activeElement.textContent") == "Ada"
    assert page.is_hidden("#stale")
    page.locator("footer").scroll_into_view_if_needed()
    server_process.process.kill()
    page.locator("#stale").wait_for()
    assert page.evaluate("scrollY") > PHONE["height"]
    assert page.locator("#stale").bounding_box()["y"] == 0


def test_a_daemons_denial_and_alarm_are_shown_and_the_alarm_stays_until_acknowledged(
    page, server_process, broker, sqlite, tmp_path, corpus, roster
):
    clips = SampleClips(corpus, roster)
    with (
        AudioHarness() as audio,
        DaemonHarness(
            tmp_path,
            roster,
            audio.env,
            microphone={"device": MICROPHONE},
            pins={"contact": CONTACT},
            mqtt={"url": broker.url},
        ) as door,
    ):
        door.pins.ground(CONTACT)
        door.start()
        page.goto(server_process.url)
        audio.play_audio(clips.stranger)
        page.locator("#latest").get_by_text("Refused").first.wait_for()
        door.pins.release(CONTACT)
        alarm = page.locator("#problems li", has_text="Forced open")
        alarm.get_by_text("still open").wait_for()
        store_payloads(sqlite, *(make_event(speaker=f"P{number}", door="hall") for number in range(13)))
        page.locator("#latest").get_by_role("link", name="P12").wait_for()
        assert "front: Forced open" in page.locator("#problems li").first.inner_text()
        page.goto(f"{server_process.url}doors")
        assert "Forced open" in page.locator(".cards section").first.inner_text()
        assert "healthy" not in page.inner_text("main")
        door.pins.ground(CONTACT)
        page.goto(server_process.url)
        alarm.get_by_text("shut again").wait_for()
        alarm.get_by_role("button", name="Acknowledge").click()
        alarm.wait_for(state="detached")
        door.kill()
        page.locator("#problems").get_by_text("front: Offline").wait_for()
    page.goto(f"{server_process.url}doors")
    assert "front: Forced open" in page.inner_text("#past")


def test_the_demo_page_shows_no_warning(page):
    command = [*COMMAND, "demo", "--page"]
    environment = os.environ | {"BROWSER": "true"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            setup_url = next(re.search(r"http://\S+", line)[0] for line in demo.stdout if "/welcome/" in line)
            page.goto(setup_url)
            for label in ("Your name", "New password", "Repeat it"):
                page.get_by_label(label).fill("demo administrator")
            page.keyboard.press("Enter")
            page.wait_for_url("**/manage/people")
            page.goto(f"{(url := setup_url.partition('welcome/')[0])}doors")
            assert page.get_by_text("healthy").count() == 2
            page.goto(url)
            assert page.inner_text("#problems") == page.inner_text("#banners") == ""
        finally:
            demo.terminate()  # a shell's background job ignores SIGINT


def test_a_missing_out_is_corrected_and_the_month_downloaded(page, server, sqlite):
    store_payloads(
        sqlite,
        make_event("2026-03-02T08:00", MARKUP, direction="in"),
        make_event("2026-03-03T16:00", MARKUP, direction="out", door="exit"),
    )
    page.goto(f"{server.url}month?month=2026-04")
    page.get_by_label("Previous month").click()
    page.locator("#hours:has(.grid) + #people").wait_for()
    assert page.locator(".grid .warn").count() == 2
    page.locator("#anomalies").get_by_role("link", name="Add the out").click()
    assert page.get_by_label("When").input_value() == "2026-03-02T16:00"
    page.get_by_label("When").fill("2026-03-02T16:30")
    page.get_by_role("button", name="Add").dblclick()
    assert "Saved" in page.get_by_role("status").inner_text()
    page.locator("#days tbody").get_by_text("8.50").wait_for()
    page.get_by_role("link", name="Correct", exact=True).first.click()
    page.get_by_role("button", name="Ignore it").wait_for()
    page.get_by_label("Why").fill("that was Bo")
    page.get_by_role("button", name="Ignore it").click()
    assert "Ignored: that was Bo" in page.inner_text(".ignored")
    with page.expect_download() as download:
        page.get_by_role("link", name="Days CSV").click()
    assert [(row["person"], row["hours"]) for row in parse_csv(download.value.path().read_bytes())] == [
        (MARKUP, "8.5")
    ]
    page.get_by_role("button", name="Undo").first.click()
    page.locator("#days").get_by_text("no out").wait_for()


def test_an_event_of_an_unset_clock_is_moved_to_its_true_time(page, server, sqlite):
    store_payloads(
        sqlite,
        make_presence_event("03-02T08:00", "in"),
        make_presence_event("03-02T17:00", "out"),
        make_presence_event("03-03T16:00", "out"),
    )
    store_payloads(
        sqlite,
        make_presence_event("03-02T16:10", "in", clock_trusted=False),
        now_ms=parse_utc_ms("2026-03-03T08:00"),
    )
    page.goto(f"{server.url}month?month=2026-03")
    page.get_by_role("link", name="Give the true time").click()
    page.get_by_role("button", name="Move it").click()
    page.get_by_role("status").wait_for()
    assert export_days(sqlite) == [("Ada", "03-02", 9, "corrected"), ("Ada", "03-03", 8, "corrected")]


def test_a_new_person_is_added_and_their_month_fits_a_phone(page, server):
    name = "Maximiliane Wolkenstein-Rodenegg the Younger"
    page.goto(f"{server.url}month?month=2026-03")
    page.get_by_label("Find a person").fill(name)
    page.keyboard.press("Enter")
    page.get_by_text("Nobody has that name").wait_for()
    page.get_by_role("button", name="Add person").click()
    page.get_by_label("First day").fill("2026-03-30")
    page.get_by_label("Last day").fill("2026-04-03")
    page.get_by_role("button", name="Record").click()
    page.get_by_text("illness: 2").wait_for()
    page.get_by_role("link", name="Back to everyone").click()
    page.locator("#people").wait_for()  # it follows the grid, which is then complete
    assert page.inner_text(".grid .days") == "0"
    assert page.locator(".grid .absent").count() == 2
    boxes = [cell.bounding_box() for cell in page.locator(".grid tbody :is(td:not(.total), a)").all()]
    assert len(boxes) == 1 + 31
    assert all(0 < box["x"] < box["x"] + box["width"] < PHONE["width"] for box in boxes)
    assert boxes[1]["x"] == boxes[8]["x"] > boxes[2]["x"]  # the 1st and the 8th are Sundays


def test_every_page_fits_a_phone_escapes_markup_and_loads_only_same_origin_resources(
    isolated_page, server, sqlite
):
    door = "<b>" + "d" * 60
    store_payloads(
        sqlite,
        make_event(speaker=MARKUP),
        make_event(speaker="W" * 200, door=door),
        make_health(door=door, journal=MARKUP),
    )
    store_payloads(
        sqlite,
        make_event(speaker=None, event_type="alarm", reason=MARKUP),
        make_event(event_type="denied", reason=MARKUP),
    )
    night = {
        "2025-12-30T22:00": "in",
        "2025-12-31T06:00": "out",
        "2025-12-31T22:00": "in",
        "2026-01-01T06:00": "out",
    }
    store_payloads(
        sqlite,
        *(
            make_event(time_text, MARKUP, direction=direction, clock_trusted=False)
            for time_text, direction in night.items()
        ),
    )
    store_payloads(
        sqlite,
        make_presence_event("03-02T08:00", "in", MARKUP),
        make_presence_event("03-02T20:30", "out", MARKUP),
    )
    run_in_transaction(
        sqlite, add_absence, MARKUP, "leave", Period.parse_dates("2026-03-02"), MARKUP, 0, weekdays_only=False
    )
    isolated_page.set_viewport_size(NARROW_PHONE)
    requests, console_messages = [], []
    isolated_page.on("request", lambda request: requests.append(request.url))
    isolated_page.on("console", lambda message: console_messages.append(message.text))
    isolated_page.on("pageerror", console_messages.append)
    night_shifts_path = f"person?{urlencode({'name': MARKUP, 'month': '2025-12'})}"
    for path in [
        "",
        "month",
        "person?name=ada",
        night_shifts_path,
        "month?month=2026-03",
        f"person?{urlencode({'name': MARKUP, 'month': '2026-03', 'event': 1})}",
        "?problem=1",
        "events?kind=alarms",
        "events?kind=refusals",
        "doors",
    ]:
        isolated_page.goto(server.url + path)
        assert MARKUP in isolated_page.text_content("main"), path
        assert isolated_page.locator("main b").count() == 0, path
        for font_size in ("100%", "150%", "200%"):
            assert isolated_page.evaluate(FIND_LAYOUT_FAULTS, font_size) == [], (path, font_size)
    assert all(url.startswith(server.url) for url in requests)
    assert console_messages == []


def test_a_month_of_long_shifts_fits_a_desktop_and_a_phone(page, server, sqlite):
    shift = {"06:00": "in", "18:15": "out"}
    store_payloads(
        sqlite,
        *(make_presence_event(f"03-{day:02}T{time}", shift[time]) for day in range(1, 32) for time in shift),
    )
    run_in_transaction(
        sqlite, add_absence, "Ada", "leave", Period.parse_dates("2026-03-02"), "", 0, weekdays_only=False
    )
    for path in ("month?month=2026-03", "person?name=Ada&month=2026-03"):
        page.goto(server.url + path)
        for viewport in (DESKTOP, NARROW_PHONE):
            page.set_viewport_size(viewport)
            assert page.evaluate(FIND_LAYOUT_FAULTS, "100%") == [], (path, viewport)


def test_a_wrong_password_shows_a_styled_error_page(browser, server):
    with browser.new_context(http_credentials={"username": "a", "password": "wrong"}) as context:
        page = context.new_page()
        assert page.goto(server.url).status == 401
        assert "password is wrong" in page.inner_text("main")
        # The embedded style sheet applies.
        assert page.evaluate("getComputedStyle(document.body).margin") == "0px"


def test_a_double_tap_acknowledges_one_alarm_which_is_named_and_can_be_undone(isolated_page, server, sqlite):
    alarm = {"speaker": None, "event_type": "alarm", "reason": "forced"}
    store_payloads(
        sqlite, make_event("2026-03-02T03:00", **alarm), make_event("2026-03-02T04:00", door="yard", **alarm)
    )
    # Pausing the tap guard as it starts keeps it from expiring before the assertions.
    isolated_page.add_init_script(
        'addEventListener("animationstart", () => document.getAnimations().forEach((guard) => guard.pause()))'
    )
    isolated_page.goto(server.url)
    isolated_page.get_by_role("button", name="Acknowledge").first.click()
    assert "Acknowledged: Forced open at front" in isolated_page.get_by_role("status").inner_text()
    isolated_page.wait_for_load_state()
    isolated_page.locator("main").evaluate("""async (main) => {
        while (main.getAnimations()[0].playState !== "paused") await new Promise(requestAnimationFrame);
        main.getAnimations()[0].currentTime = 250;
    }""")
    assert count_tappable_buttons(isolated_page) == 0
    isolated_page.evaluate("document.getAnimations().forEach((guard) => guard.finish())")
    assert count_tappable_buttons(isolated_page) == 2
    assert isolated_page.locator("#problems .problem").all_inner_texts()[0].startswith("yard")
    isolated_page.get_by_role("button", name="Undo").click()
    isolated_page.get_by_text("Not acknowledged:").wait_for()
    assert isolated_page.locator("#problems .problem").count() == 2


def test_taps_are_ignored_just_after_a_live_update_moves_the_alarms(isolated_page, server, sqlite):
    store_payloads(sqlite, make_event(speaker=None, event_type="alarm", reason="held_open"))
    isolated_page.clock.install()
    isolated_page.goto(server.url)
    isolated_page.evaluate("""
        const pause = () => document.getAnimations().forEach((guard) => guard.pause());
        new MutationObserver(pause).observe(document.body, { childList: true, subtree: true });
    """)
    store_payloads(sqlite, make_event(speaker=None, event_type="alarm", reason="forced", door="yard"))
    isolated_page.clock.fast_forward(2000)
    isolated_page.locator("#problems").get_by_text("Forced open").wait_for()
    assert count_tappable_buttons(isolated_page) == 0


def test_the_stale_banner_shows_the_cause_and_the_age(isolated_page, server, sqlite):
    store_payloads(sqlite, make_event(), make_event(speaker="Bo"))
    isolated_page.clock.install()
    isolated_page.goto(f"{server.url}events?person=Ada")
    run_in_transaction(sqlite, erase_person, "Ada", get_now_ms())
    isolated_page.clock.fast_forward(2000)
    isolated_page.get_by_text("No such person").wait_for()
    isolated_page.goto(server.url)
    for _ in range(MAX_WRONG_PASSWORDS):
        with pytest.raises(HTTPError) as error_info:
            urlopen(Request(server.url, headers={"Authorization": "Basic YTpi"}))
        error_info.value.close()
    isolated_page.clock.fast_forward("03:00")
    isolated_page.locator("#stale").get_by_text("Too many wrong passwords").wait_for()
    assert "last updated 3 minutes ago" in isolated_page.inner_text("#stale")


def test_a_kind_button_keeps_the_person_and_day_filters(page, server, sqlite):
    store_payloads(sqlite, make_event("2026-03-02T08:00", event_type="denied", reason="closed"))
    page.goto(f"{server.url}events")
    page.get_by_label("Person").select_option("Ada")
    page.get_by_label("Day").fill("2026-03-02")
    page.get_by_role("button", name="Refusals").click()
    page.get_by_text("Refusals that name nobody are hidden").wait_for()
    assert page.url.endswith("person=Ada&door=&day=2026-03-02&kind=refusals")
    assert page.locator(".events li").count() == 1


def test_the_forms_correct_a_missed_in_a_misidentified_event_and_work_during_leave(page, server, sqlite):
    directions = {"03-02T22:00": "in", "03-03T06:00": "out", "04-01T06:00": "out", "03-10T22:00": "in"}
    store_payloads(
        sqlite, *(make_presence_event(time_text, direction) for time_text, direction in directions.items())
    )
    store_payloads(sqlite, make_presence_event("03-11T06:00", "out", "Bo"))
    run_in_transaction(
        sqlite,
        add_absence,
        "Ada",
        "leave",
        Period.parse_dates("2026-03-02", "2026-03-04"),
        "",
        0,
        weekdays_only=False,
    )
    month_url = f"{server.url}month?month=2026-03"
    page.goto(month_url)
    assert page.locator(".grid .leave").first.inner_text() == "3"
    assert page.locator(".grid .warn").first.inner_text().split() == ["8.00?", "leave"]
    page.locator("#anomalies li", has_text="31").get_by_role("link").click()
    page.get_by_role("heading", name="Add a passage for Ada").wait_for()
    assert page.get_by_label("When").input_value() == "2026-03-31T22:00"
    page.get_by_role("button", name="Add").click()
    page.get_by_role("link", name="Choose what counts").click()
    page.get_by_text("counts only the work").wait_for()
    page.get_by_role("button", name="Record").click()
    page.get_by_text("Saved: No absence").wait_for()
    page.goto(f"{server.url}person?name=Bo&month=2026-03")
    page.get_by_role("link", name="Correct", exact=True).click()
    page.get_by_label("It was really").select_option("Ada")
    page.get_by_role("button", name="Move to them").click()
    page.get_by_text("Saved for Ada: Went out").wait_for()
    assert [list(row.values()) for row in export_rows(sqlite, "totals")] == [
        ["Ada", "3", "24.0", "0", "2", "0"]
    ]
