import codecs
import socket

import pytest

from tests.attendance.harness import make_event, parse_csv, store_payloads
from tests.harnesses.waiting import find_free_port
from voxlatch_attendance.store.csv_export import escape_formula


def test_corrections_absences_and_purges_appear_in_the_exports(run_command, location, database):
    database_option = "--db", location
    wrong_event = make_event("2026-03-02T10:00", "Bo", door="exit", direction="out")
    store_payloads(
        database,
        make_event("2026-03-02T07:00", "Zoë", direction="in"),
        wrong_event,
        make_event("2026-04-01T07:00", "Zoë"),
    )
    assert b"Europe/Berlin" in run_command("settings", *database_option, "--time-zone", "Europe/Berlin")
    assert (
        run_command("correct", "zoë", "out", "2026-03-02 16:15", *database_option, "--note", "=forgot")
        == b"Added correction 1.\n"
    )
    run_command("ignore", wrong_event["id"], *database_option)
    assert (
        run_command("export", *database_option, "--month", "2026-03")
        == codecs.BOM_UTF8
        + (
            "date,person,first_seen,last_seen,hours,notes\r\n"
            "2026-03-02,Zoë,2026-03-02 08:00:00,2026-03-02 16:15:00,8.25,corrected\r\n"
        ).encode()
    )
    assert parse_csv(run_command("export", *database_option, "--semicolons"), ";")[0]["hours"] == "8,25"
    correction_rows = parse_csv(run_command("export", *database_option, "--corrections"))
    assert [(row["event_id"], row["note"]) for row in correction_rows] == [
        (wrong_event["id"], ""),
        ("", "'=forgot"),
    ]
    run_command("undo", 2, *database_option)
    assert [row["notes"] for row in parse_csv(run_command("export", *database_option, "--person", "bo"))] == [
        "no in"
    ]
    assert (
        len(
            parse_csv(
                run_command(
                    "export", *database_option, "--events", "--from", "2026-03-03", "--to", "2026-04-01"
                )
            )
        )
        == 1
    )
    assert run_command("purge", "--before", "2026-04-01", *database_option, "--yes") == b"Events erased: 2.\n"
    run_command("correct", "Visitor", "seen", "2026-04-02 09:00", *database_option, "--new-person")
    assert [row["person"] for row in parse_csv(run_command("export", *database_option))] == ["Zoë", "Visitor"]
    run_command(
        "absent",
        "Émile",
        "illness",
        "2026-04-03",
        "2026-04-07",
        "--weekdays",
        "--new-person",
        *database_option,
    )
    totals = parse_csv(run_command("export", *database_option, "--totals", "--month", "2026-04"))
    assert [(row["person"], row["days"], row["illness_days"]) for row in totals] == [
        ("Émile", "0", "3"),
        ("Visitor", "1", "0"),
        ("Zoë", "1", "0"),
    ]


def test_an_alternating_door_counts_hours_including_a_moved_event(run_command, sqlite):
    def get_hours():
        return [row["hours"] for row in parse_csv(run_command("export", *database_option, "--totals"))]

    database_option = "--db", sqlite.name
    misidentified_event = make_event("2026-03-02T16:00", "Bo", direction="in")
    store_payloads(sqlite, make_event("2026-03-02T08:00", direction="in"), misidentified_event)
    assert b"alternating   front" in run_command("settings", *database_option, "--alternate", "front")
    run_command("move", misidentified_event["id"], "Ada", *database_option)
    assert get_hours() == ["8.0"]
    assert b"alternating   no door" in run_command("settings", *database_option, "--no-alternate", "front")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", " =1", "\t=1", "\uff1d1"])
def test_formula_prefixes_are_escaped(text):
    assert escape_formula(text).startswith("'")
    assert escape_formula(f"a;{text}").startswith("a;'")


def test_every_text_column_is_escaped_and_ordinary_names_are_unchanged(run_command, sqlite):
    fields = ["id", "door", "event_type", "speaker", "reason", "epoch", "resembles"]
    names = ['O\'Neil-Smith, "Jo"', "<b>", "李雷", "01"]
    store_payloads(sqlite, make_event("2026-01-01T00:00", score=-1.5) | dict.fromkeys(fields, "=1+1"))
    store_payloads(sqlite, *(make_event(speaker=name) for name in [*names, "=1+1"]))
    first, *others, _ = parse_csv(run_command("export", "--db", sqlite.name, "--events"))
    assert ({first[field] for field in fields}, first["score"]) == ({"'=1+1"}, "-1.5")
    assert [row["speaker"] for row in others] == names
    for options in ([], ["--totals"]):
        assert {row["person"] for row in parse_csv(run_command("export", "--db", sqlite.name, *options))} == {
            *names,
            "'=1+1",
        }


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["export", "--month", "March"], "not a month"),
        (["export", "--from", "2026-03-02", "--to", "2026-03-01"], "after its end"),
        (["export", "--person", "Adda"], "nobody called"),
        (["settings", "--time-zone", "Mars/Olympus"], "not a time zone"),
        (["correct", "Adda", "in", "2026-03-02 08:00"], "--new-person"),
        (["correct", "Ada", "up", "2026-03-02 08:00"], "one of in, out, seen"),
        (["correct", "Ada", "in", "2926-03-02 08:00"], "in the future"),
        (["export", "--totals", "--events"], "not both"),
        (["absent", "Ada", "holiday", "2026-03-03"], "illness or leave"),
        (["absent", "Ada", "leave", "3 March"], "not a date"),
        (["absent", "Ada", "leave", "2026-03-03", "2062-03-03"], "at most 366 days"),
        (["absent", "Ada", "leave", "2026-03-07", "--weekdays"], "Monday to Friday"),
        (["absent", "Adda", "leave", "2026-03-03"], "--new-person"),
        (["settings", "--alternate", "frnt"], "the doors are front"),
        (["move", "nothing", "Ada"], "no event"),
        (["ignore", "nothing"], "no event"),
        (["undo", 10**30], "no correction"),
        (["erase", "Ada"], "--yes"),
        (["erase", "Adda", "--yes"], "nobody called"),
        (["purge", "--before", "2026-06-01"], "--yes"),
    ],
)
def test_invalid_input_gives_a_one_line_error_and_changes_nothing(
    run_command, sqlite, arguments, expected_text
):
    store_payloads(sqlite, make_event("2026-03-02T09:00"))
    before = run_command("export", "--db", sqlite.name)
    error_message = run_command(*arguments, "--db", sqlite.name)
    assert expected_text in error_message
    assert "\n" not in error_message
    assert run_command("export", "--db", sqlite.name) == before


def test_an_unusable_database_gives_a_specific_error(run_command, tmp_path):
    (tmp_path / "notes").write_text("not a database, but long enough to be read as one")
    assert "not a database" in run_command("export", "--db", tmp_path / "notes")
    assert "no database file" in run_command("export", "--db", tmp_path / "missing")
    assert not (tmp_path / "missing").exists()
    assert "postgresql://" in run_command("export", "--db", "mysql://127.0.0.1/a")


def test_errors_omit_the_database_password(run_command, postgres):
    url = postgres.create_database().replace("test@", "test:secret@") + "_absent?password=secret"
    error_message = run_command("export", "--db", url)
    assert "does not exist" in error_message
    assert "secret" not in error_message


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--listen", "0.0.0.0:0"], "needs --page-password-file"),
        (["--host-name", "office.example"], "add --page-password-file"),
        (["--page-password-file", "/dev/null"], "at least 8"),
        (["--listen", "8470"], "HOST:PORT"),
        (["--listen", "127.0.0.1:{used_port}"], "cannot listen"),
    ],
)
def test_serve_rejects_an_unsafe_or_invalid_web_option(run_command, tmp_path, options, expected_text):
    with socket.create_server(("127.0.0.1", 0)) as port_holder:
        arguments = [option.format(used_port=port_holder.getsockname()[1]) for option in options]
        error_message = run_command(
            "serve", "--broker", f"mqtt://127.0.0.1:{find_free_port()}", "--db", tmp_path / "a.db", *arguments
        )
    assert expected_text in error_message
    assert "\n" not in error_message
    assert not (tmp_path / "a.db").exists()
