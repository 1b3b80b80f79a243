"""The web application's guards, views and error responses, without a browser."""

import html
import re
from collections import Counter
from urllib.parse import quote

import pytest
from werkzeug.http import parse_options_header

from tests.attendance.harness import (
    export_days,
    make_event,
    make_health,
    make_presence_event,
    make_working_month,
    parse_csv,
    parse_utc_ms,
    run_in_transaction,
    store_payloads,
)
from voxlatch_attendance.store.database import update_site
from voxlatch_attendance.store.retention import set_retention_clock
from voxlatch_attendance.timekeeping.site import DAY_MS, get_now_ms
from voxlatch_attendance.web.app import create_app
from voxlatch_attendance.web.security import MAX_WRONG_PASSWORDS, RequestGuards

PERSON_URL = "/person?name=Ada&month=2026-03"
PAGES = ["/", "/month?month=2026-03", PERSON_URL, "/events", "/doors", "/days.csv?month=2026-03"]
CORRECTION = {"action": "out", "when": "2026-03-02T16:00"}

pytestmark = pytest.mark.usefixtures("cached_templates")


def create_client(database, password=None, host_names=()):
    store_payloads(database, make_event("2026-03-02T08:00", direction="in"), make_health())
    return create_app(database, RequestGuards(password, host_names), lambda: None).test_client()


def extract_text(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def post_form(client, page, **form):
    token = re.search(r'name="token" value="(.+?)"', client.get(PERSON_URL).text)[1]
    return client.post(page, data=form | {"token": token}, follow_redirects=True)


def test_every_page_is_served_from_either_database(database):
    client = create_client(database)
    for page in PAGES:
        assert ("front" if page == "/doors" else "Ada") in client.get(page).text, page


def test_every_url_requires_the_password(sqlite):
    client = create_client(sqlite, "öpen sesame")
    for page in [*PAGES, "/static/page.css"]:
        rejected = client.get(page)
        assert (rejected.status_code, rejected.www_authenticate.type) == (401, "basic")
        assert "Ada" not in rejected.text
        with client.get(page, auth=("anyone", "öpen sesame")) as allowed:
            assert allowed.status_code == 200


def test_wrong_passwords_are_rate_limited_per_address(sqlite):
    client = create_client(sqlite, "open sesame")
    assert {client.get("/", auth=("", str(n))).status_code for n in range(MAX_WRONG_PASSWORDS)} == {401}
    assert client.get("/", auth=("", "open sesame")).status_code == 429
    assert (
        client.get("/", auth=("", "open sesame"), environ_base={"REMOTE_ADDR": "127.0.0.2"}).status_code
        == 200
    )


@pytest.mark.parametrize(
    ("host", "without_password", "with_password"),
    [
        ("localhost:8470", 200, 200),
        ("[::1]:8470", 200, 200),
        ("192.0.2.7", 400, 200),
        ("Office.example", 400, 200),
        ("other.example", 400, 400),
        ("127.0.0.1.other.example", 400, 400),
    ],
)
def test_only_allowed_host_names_are_served(sqlite, host, without_password, with_password):
    assert create_client(sqlite).get("/", headers={"Host": host}).status_code == without_password
    guarded_client = create_client(sqlite, "open sesame", ["office.example"])
    assert (
        guarded_client.get("/", headers={"Host": host}, auth=("", "open sesame")).status_code == with_password
    )


def test_a_form_requires_the_csrf_token_and_is_idempotent(sqlite):
    client = create_client(sqlite)
    for token in ({}, {"token": "güessed"}):
        assert client.post(PERSON_URL, data=CORRECTION | token).status_code == 403
    assert "corrected" not in client.get(PERSON_URL).text
    form = CORRECTION | {"token": re.search(r'name="token" value="(.+?)"', client.get(PERSON_URL).text)[1]}
    restarted_client = create_app(sqlite, RequestGuards(None, ()), lambda: None).test_client()
    for _ in range(2):
        assert "Saved: Went out, Mon 2 Mar 16:00." in extract_text(
            restarted_client.post(PERSON_URL, data=form, follow_redirects=True)
        )
    assert export_days(sqlite) == [("Ada", "03-02", 8, "corrected")]
    assert "is identical" in client.post(PERSON_URL, data=form | {"note": "another"}).text
    for _ in range(2):
        assert "is undone" in post_form(client, PERSON_URL, undo=1).text
    guarded_client = create_app(sqlite, RequestGuards("open sesame", ()), lambda: None).test_client()
    assert guarded_client.post(PERSON_URL, data=form, auth=("", "open sesame")).status_code == 403


def test_a_rejected_form_keeps_its_values(sqlite):
    response = post_form(
        create_client(sqlite), PERSON_URL, kind="leave", first="2026-03-09", last="2026-03-02", note="Alps"
    )
    assert (response.status_code, "after its end" in response.text) == (400, True)
    assert all(f'value="{value}"' in response.text for value in ("2026-03-09", "2026-03-02", "Alps"))
    assert 'value="leave" selected' in response.text


def test_a_correction_redirects_to_the_month_that_it_changed(sqlite):
    client, april = create_client(sqlite), "/person?name=Ada&month=2026-04"
    wrong_event = make_presence_event("04-01T02:00", "out")
    store_payloads(sqlite, make_presence_event("03-31T22:00", "in"), wrong_event)
    ignore_form, add_form = (
        {"ignore": f"way-out/{wrong_event['id']}"},
        {"action": "out", "when": "2026-04-01T06:00"},
    )
    for form in (ignore_form, add_form, {"undo": 2}):
        assert post_form(client, april, **form).request.args["month"] == "2026-03"


def test_pages_and_exports_show_the_same_totals(database):
    store_payloads(database, *make_working_month("04"))
    client = create_client(database)
    for page in ("/month?month=2026-04", "/person?name=Ada&month=2026-04"):
        assert Counter(re.findall(r"\b\d+\.\d+\b", extract_text(client.get(page)))) == {
            "8.33": 23,
            "191.59": 1,
        }
    assert parse_csv(client.get("/totals.csv?month=2026-04").data)[0]["hours"] == "191.59"


def test_the_chart_counts_a_night_once(sqlite):
    night = {"02T22:00": "in", "03T02:00": "out", "03T02:30": "in", "03T06:00": "out"}
    store_payloads(
        sqlite,
        *(make_presence_event(f"03-{time_text}", direction, "Bo") for time_text, direction in night.items()),
    )
    chart = re.findall(
        r"<title>2026-03-(\d\d): ([1-9])", create_client(sqlite).get("/month?month=2026-03").text
    )
    assert chart == [("02", "2")]


def test_download_file_names_are_unique(sqlite):
    names = ["A/B", "A?B", "AB", "A B", "A_B", "A-B", "李雷", "李梅"]
    store_payloads(sqlite, *(make_event("2026-03-02T08:00", name) for name in names))
    client = create_client(sqlite)
    pages = [
        client.get("/month?month=2026-03"),
        *(client.get(f"/person?month=2026-03&name={quote(n)}") for n in names),
    ]
    links = [
        html.unescape(link) for page in pages for link in re.findall(r'href="([^"]+\.csv[^"]+)"', page.text)
    ]
    files = set()
    for link in links:
        with client.get(link) as download:
            files.add(parse_options_header(download.headers["Content-Disposition"])[1]["filename"])
    assert len(files) == len(links) == 8 * len(pages)
    assert {"attendance-2026-03-corrections.csv", "attendance-2026-03-days-李雷.csv"} <= files


def test_search_and_order_ignore_accents_and_apostrophes(sqlite):
    names = ["Ada", "Émile", "Eva", "Łukasz", "O\u2019Neil", "Øre", "Zoe"]
    store_payloads(sqlite, *(make_event("2026-03-02T08:00", name) for name in reversed(names)))
    client = create_client(sqlite)
    assert re.findall(r"<bdi>(.+?)<", client.get("/month?month=2026-03").text) == names
    for query, name in {"emi": "Émile", "o'n": "O\u2019Neil", "oneil": "O\u2019Neil", "zoë": "Zoe"}.items():
        assert re.findall(r"<bdi>(.+?)<", client.get(f"/month?month=2026-07&search={query}").text) == [name]


def test_events_are_filtered_by_person_door_and_day_and_ordered_by_time(database):
    denial = {"speaker": None, "event_type": "denied", "resembles": "Ada"}
    client = create_client(database)
    store_payloads(
        database,
        make_event("2026-03-03T10:00", door="back", reason="expired", **denial),
        make_event("2026-03-03T11:00", "Bo"),
        make_event("2026-03-03T07:00", reason="not_yet_invented", **denial),
        make_event("2026-03-03T09:00"),
    )

    def list_hours(query):
        return re.findall(r"(\d\d):00\b", extract_text(client.get(f"/events?{query}")))

    assert list_hours("") == ["11", "10", "09", "07", "08"]
    assert list_hours("person=ada&day=2026-03-03") == ["10", "09", "07"]
    assert list_hours("person=Ada&door=front&kind=refusals") == ["07"]
    assert list_hours("door=back&person=&day=") == list_hours("door=back&kind=refusals") == ["10"]
    page_text = extract_text(client.get(PERSON_URL))
    assert "(a guess that it was them) Refused No answer came in time They should say" in page_text
    assert "Refused Not yet invented" in page_text


def test_frequently_denied_people_are_listed(database):
    denials = [("Ada", "no_digits")] * 3 + [("Bo", "expired")] * 2 + [(None, "stranger")] * 5
    store_payloads(
        database,
        *(
            make_event(speaker=None, event_type="denied", resembles=name, reason=reason)
            for name, reason in denials
        ),
    )
    store_payloads(database, make_event(event_type="denied", reason="outside_hours"), make_event())
    section_text = extract_text(create_client(database).get("/")).partition("Often refused")[2]
    assert section_text.startswith(
        " Ada refused 4 times, let in 1 time Mostly: Their ten digits have never been"
    )
    assert "Bo" not in section_text


def test_a_noisy_denial_shows_the_noise_advice(database):
    denial = {"speaker": None, "event_type": "denied", "reason": "stranger", "resembles": "Ada"}
    store_payloads(database, *(make_event(noisy=True, **denial) for _ in range(3)))
    client = create_client(database)
    page_text = extract_text(client.get("/"))
    assert len(re.findall(r"not recognized, and it was noisy\.? Have them come closer", page_text)) == 4
    assert "voxlatch record" not in page_text
    assert [row["noisy"] for row in parse_csv(client.get("/events.csv").data)] == ["true"] * 3


def test_the_saved_banner_is_hidden_once_the_absence_is_overridden(sqlite):
    client = create_client(sqlite)
    responses = [
        post_form(client, PERSON_URL, kind=kind, first="2026-03-09") for kind in ("leave", "illness", "leave")
    ]
    assert "Saved: Leave" in extract_text(responses[2])
    assert export_days(sqlite)[-1] == ("Ada", "03-09", None, "leave")
    assert "Saved" not in extract_text(client.get(responses[1].request.url))


def test_adding_an_existing_person_shows_a_notice(sqlite):
    page_text = extract_text(post_form(create_client(sqlite), "/people", name="ADA"))
    assert "Ada is already in the list" in page_text
    assert "Added" not in page_text


def test_a_missing_direction_shows_a_setup_notice(sqlite):
    client = create_client(sqlite)
    store_payloads(
        sqlite, make_event("2026-03-02T16:00", None, event_type="exit", reason="button", direction="out")
    )
    pages = "/month?month=2026-03", PERSON_URL, "/doors"
    assert all("no door has recorded anyone going out." in extract_text(client.get(page)) for page in pages)
    assert "Days to mend" not in client.get(pages[0]).text
    run_in_transaction(sqlite, update_site, alternating_doors=["front"])
    assert not any("cannot be counted" in client.get(page).text for page in pages)


def test_retention_lag_shows_a_warning(sqlite):
    client = create_client(sqlite)
    run_in_transaction(sqlite, set_retention_clock, get_now_ms() - 30 * DAY_MS)
    assert "Retention" not in client.get("/").text
    run_in_transaction(sqlite, update_site, keep_days=400)
    assert "Retention is 30 days behind" in extract_text(client.get("/"))


def test_every_time_has_its_date_where_a_day_spans_two_dates(sqlite, monkeypatch):
    monkeypatch.setattr(
        "voxlatch_attendance.web.context.get_now_ms", lambda: parse_utc_ms("2026-03-03T10:00")
    )
    store_payloads(sqlite, make_event("2026-03-02T23:00"), make_event("2026-03-03T07:00"))
    run_in_transaction(sqlite, update_site, day_starts_h=12)
    timestamps = re.findall(r"(\d Mar )?(\d\d):00", extract_text(create_client(sqlite).get("/events")))
    assert timestamps == [("3 Mar ", "07"), ("2 Mar ", "23"), ("2 Mar ", "08")]


def test_the_events_page_lists_a_door_that_has_sent_only_heartbeats(database):
    client = create_app(database, RequestGuards(None, ()), lambda: None).test_client()
    assert "No door has reported yet" in client.get("/events").text
    store_payloads(database, make_health())
    assert "None yet" in client.get("/events").text
    assert client.get("/events?door=front").status_code == 200


def test_pagination_lists_every_item_once(sqlite):
    names = {f"P{number:03}" for number in range(120)}
    store_payloads(sqlite, *(make_event("2026-03-02T08:00", name) for name in names))
    client = create_client(sqlite)
    for page in ("/month?month=2026-03", "/events"):
        listed_names, links = [], [page]
        while links:
            text = client.get(links[0].replace("&amp;", "&")).text
            listed_names += re.findall(r"<bdi>(P\d+)", text)
            links = re.findall(r'href="([^"]+)">(?:More|Older)', text)
        assert sorted(listed_names) == sorted(names)
    assert re.findall(r"<bdi>(\w+)", client.get("/month?month=2026-03&search=p007").text) == ["P007"]


@pytest.mark.parametrize(
    ("page", "status"),
    [
        ("/month?month=2026-13", 400),
        ("/month?month=9999-12", 400),
        ("/month?month=1969-01", 200),
        ("/month?start=-5&search=%00", 200),
        ("/events?before=" + "9" * 30, 200),
        ("/events?kind=other", 404),
        ("/events?door=%00", 404),
        ("/events?person=Nobody", 404),
        ("/events?day=soon", 400),
        ("/person?name=Ada&event=99&done=99&stamped=x", 200),
        ("/person?name=%00", 404),
        ("/days.csv?name=Nobody", 400),
    ],
)
def test_unusual_query_parameters_return_the_expected_status(sqlite, page, status):
    assert create_client(sqlite).get(page).status_code == status
