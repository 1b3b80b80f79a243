"""Each job in a real Chromium, through a real sshd to a running door. The tests share one site.

Those that record much in real time are in tests/release/test_console.py.
"""

import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harnesses.browser import PHONE
from tests.harnesses.console import PASSWORD
from tests.harnesses.console_site import ConsoleSite
from tests.harnesses.daemon import BIN, make_silence, write_wave
from tests.harnesses.demo_voices import run_challenge
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from tests.harnesses.trainer import run_voxlatch
from tests.harnesses.waiting import wait_until
from voxlatch.roster.credentials import find_holder
from voxlatch.roster.snapshot import RosterSnapshot


@pytest.fixture(scope="module", params=["labels", pytest.param("keyboard", marks=pytest.mark.release)])
def running_site(request, tmp_path_factory):
    with ConsoleSite(tmp_path_factory.mktemp("site"), checks_keyboard=request.param == "keyboard") as site:
        site.tab.click("Set up")  # with CAM++, which the site's hub refuses
        site.tab.wait_for_text("The set-up failed")
        site.tab.check_screen()
        site.tab.finish_setup(site.door.config)
        yield site


@pytest.fixture
def site(running_site):
    yield running_site
    assert [fault for tab in running_site.tabs for fault in tab.faults] == []


def read_door_roster(site):
    """Return the door's own roster, once the page shows that the last change is in force."""
    site.tab.wait_for_delivery()
    return RosterSnapshot.read(site.door.roster)


@pytest.mark.timeout(400)
def test_a_hire_is_enrolled_admitted_locked_out_blocked_and_forgotten(corpus, site):
    speaker, tab = PhraseSpeaker(corpus, PHRASE_SPEAKERS[2]), site.tab

    def attempt_entry():
        return run_challenge(site.door, speaker.speak_phrase(), speaker.speak_digits)["reason"]

    member_url = tab.add_person("Ada <b>")
    tab.click("Enroll voice")
    tab.check_screen()
    tab.click("Make a link")
    tab.check_screen()
    phone = site.open_tab(tab.page.get_by_label("The link", exact=True).input_value(), PHONE)
    phone.check_screen()
    phone.page.get_by_label("I agree").check()
    phone.click("Start recording")
    for index in range(4):
        site.record_utterance(phone, f"phrase ({index + 1} of 4)", speaker.speak_phrase(None, index))
    phone.page.get_by_text("Upload voice memos").click()
    phone.check_screen()
    memo_path = write_wave(site.directory / "memo.wav", *map(speaker.speak_count, range(3)))
    phone.page.get_by_label("Memo of the digits").set_input_files(memo_path)
    phone.click("Upload digits")
    # The prompts are random, and a few percent of correct answers are rejected.
    phone.click("Send to reception" if site.run_trial(phone, speaker) else "Finish without the trial")
    phone.wait_for_text("Reception has your recordings")
    phone.check_screen()
    assert not any(person.voice for person in RosterSnapshot.read(site.roster).people.values())

    tab.page.goto(member_url)
    tab.check_screen()
    tab.click("Confirm")
    tab.wait_for_text("The voice of Ada <b> is enrolled")
    site.tab.wait_for_delivery()
    assert attempt_entry() == "challenge"
    tab.click("Lockdown")
    tab.click("Lock down every door")
    tab.page.get_by_text("Locked down", exact=True).wait_for()
    assert site.door.get_status()["lockdown"]
    tab.check_screen()
    tab.click("Release the lockdown")
    tab.wait_for_text("Admits as usual")
    tab.page.goto(member_url)
    tab.click("Block")
    tab.wait_for_text("Ada <b> is blocked")
    site.tab.wait_for_delivery()
    site.door.feed(make_silence(5))
    assert attempt_entry() == "disabled"

    with zipfile.ZipFile(tab.download_file("Export their data", site.directory / "ada.zip")) as archive:
        assert any(b"granted" in archive.read(name) for name in archive.namelist())
    tab.click("Forget…")
    tab.check_screen()
    tab.page.get_by_label("Also erase their attendance").check()
    tab.click("Forget them")
    tab.wait_for_text("The person is forgotten")
    assert "Ada <b>" not in read_door_roster(site).history.members
    for path in (site.roster / "console.db", *site.directory.glob("attendance.db*")):
        assert b"Ada <b>" not in path.read_bytes(), path
    assert not list((site.roster / "recordings").iterdir())


def test_an_unreachable_door_shows_whom_it_admits_and_is_retried_until_it_confirms(site):
    tab = site.tab
    tab.add_person("Bo")
    tab.fill({"Card number": "0004711815"})
    tab.click("Give card")
    tab.wait_for_text("The card is theirs")
    assert find_holder(read_door_roster(site).manifest.people, "card", "0004711815") == "Bo"
    site.sshd.kill()
    try:
        tab.click("Block")
        tab.click("See who can still get in")
        tab.wait_for_text("This door still admits: Bo (blocked)")
        tab.check_screen()
    finally:
        site.sshd.start()
    tab.page.get_by_text("Current", exact=True).wait_for()
    assert RosterSnapshot.read(site.door.roster).rules.get_entry("Bo").disabled


def test_a_group_a_closed_day_an_import_and_a_visitor_reach_the_door(site):
    tab = site.open_page("manage/group")
    tab.fill({"Name": "Workshop", "Hours": "mon-sun 6am-8pm"})
    tab.page.get_by_label("Every door").check()
    tab.check_screen()
    tab.click("Save group")
    tab.fill({"First day": "2089-12-24"})
    tab.click("Close")
    tab.check_screen()
    tab.click("Import")
    for card, outcome in [("4.7E+09", "Row 2: a spreadsheet"), ("0004567890", "1 to add")]:
        (path := site.directory / "staff.csv").write_text(f"name,group,card\nCy,workshop,{card}\n")
        tab.page.get_by_label("CSV file").set_input_files(path)
        tab.click("Preview")
        tab.wait_for_text(outcome)
        tab.check_screen()
    tab.click("Apply all")
    tab.click("Visitor pass")
    tab.fill({"Visitor's name": "Dee", "Until, date": "2090-01-01"})
    tab.check_screen()
    tab.click("Make the pass")
    pin = tab.page.locator("#pin").inner_text()
    tab.check_screen()
    tab.click("Done")
    tab.page.get_by_role("textbox", name="Name").fill("Dee Guest")
    tab.click("Rename")
    tab.wait_for_text("They are now called Dee Guest")
    roster = read_door_roster(site)
    assert find_holder(roster.manifest.people, "pin", pin) == "Dee Guest"
    assert find_holder(roster.manifest.people, "card", "0004567890") == "Cy"
    assert (roster.rules.get_entry("Cy").groups, len(roster.rules.closed)) == (["Workshop"], 1)
    site.open_page("manage/people").check_screen()
    tab.fill({"Search by name": "workshop"})
    tab.click("Search")
    tab.page.wait_for_url("**search=workshop*")
    assert tab.page.locator("tbody th bdi").all_inner_texts() == ["Cy"]


def test_commands_and_the_console_work_at_once_and_share_the_audit_log(site):
    names, tab = ["Eli", "Fay"], site.tab
    with ThreadPoolExecutor(1) as pool:
        results = pool.map(
            lambda name: run_voxlatch("access", name, "--new", "--pin", "--roster", site.roster), names
        )
        for name in names:
            tab.add_person(f"{name} Junior")
        assert len(list(results)) == len(names)
    expected_names = {*names, *(f"{name} Junior" for name in names)}
    wait_until(lambda: expected_names <= RosterSnapshot.read(site.door.roster).history.members.keys())
    command = [BIN / "voxlatch-attendance", "absent", "Eli", "leave", "2027-01-04", "--new-person"]
    subprocess.run([*command, "--db", site.database], check=True)
    site.open_page("manage/data").fill({"Name": "Eli"})
    tab.check_screen()
    tab.page.get_by_label("cannot be undone").check()
    tab.click("Erase attendance")
    tab.wait_for_text("Their attendance records are erased")
    assert tab.page.request.get(f"{site.url}person?name=Eli").status == 404
    assert zipfile.is_zipfile(tab.download_file("Download", site.directory / "backup.zip"))
    tab.click("Audit log")
    for action, actor in [
        ("Fay · added with a PIN", "command line"),
        ("Fay Junior · added", "Owner"),
        ("recorded an absence", "command line"),
        ("erased one person's attendance", "Owner"),
    ]:
        assert actor in tab.page.get_by_role("row", name=action).first.inner_text()


def test_an_invited_viewer_chooses_a_password_and_sees_only_attendance(site):
    tab = site.open_page("manage/accounts")
    tab.fill({"Name": "Payroll"})
    tab.page.get_by_label("Role").select_option("viewer")
    tab.click("Add account")
    viewer = site.open_tab(tab.page.get_by_label("The link", exact=True).input_value())
    viewer.check_screen()
    viewer.fill({"New password": PASSWORD, "Repeat it": PASSWORD})
    viewer.click("Continue")
    viewer.click("Your account: Payroll")
    viewer.check_screen()
    viewer.click("Sign out")
    viewer.check_screen()
    viewer.fill({"Name": "payroll", "Password": PASSWORD})
    viewer.click("Sign in")
    viewer.page.wait_for_url("**/month")
    assert viewer.page.get_by_label("Sections").get_by_role("link").all_inner_texts() == ["Attendance"]
    assert viewer.page.goto(f"{site.url}manage/people").status == 403
    for path in ("accounts", "people/new", "lockdown"):
        site.open_page(f"manage/{path}").check_screen()
