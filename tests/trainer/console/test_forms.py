"""What the console's forms change in the roster, and what its downloads contain."""

import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from tests.attendance.harness import make_event, store_payloads
from tests.harnesses.console import create_client, submit_form
from tests.harnesses.trainer import run_voxlatch
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_trainer.admin.access import get_local_time
from voxlatch_trainer.admin.audit import read_entries
from voxlatch_trainer.admin.door_lag import find_stale_admissions, read_access_snapshot, store_access_snapshot
from voxlatch_trainer.console.app import create_app
from voxlatch_trainer.console.roles import Role
from voxlatch_trainer.console.store import enrollments

MEMBER = "Synthetic awb"


@pytest.fixture(scope="module")
def client(services):
    return create_client(create_app(services, lambda: None), services, "Owner", Role.ADMINISTRATOR)


@pytest.fixture
def directory(services):
    return services.options.roster_directory


def get_entry(directory, name):
    return RosterSnapshot.read(directory).rules.get_entry(name)


def get_person(directory, name):
    snapshot = RosterSnapshot.read(directory)
    return snapshot.people[snapshot.history.members[name]]


def add_person(client, name):
    """Return the URL of the new person's page."""
    return submit_form(client, "/manage/people/new", name=name, doors="any", hours="any").location


def test_a_visitors_pin_is_shown_once_and_never_logged(client, directory):
    fields = {"name": "Guest", "doors": "any", "hours": "any", "valid_until": "2090-01-01"}
    pin = re.search(r'id="pin" class="pin">([\d ]+)<', submit_form(client, "/manage/visitor", **fields).text)[
        1
    ]
    assert get_entry(directory, "Guest").visitor and get_person(directory, "Guest").pin
    member_id = RosterSnapshot.read(directory).history.members["Guest"]
    assert pin not in client.get(f"/manage/people/{member_id}").text + client.get("/manage/audit").text


def test_a_person_is_renamed_blocked_unblocked_and_given_a_card(client, directory):
    url = add_person(client, "Kit")
    submit_form(client, f"{url}/name", name="<i>Kat</i>")
    assert "&lt;i&gt;Kat" in client.get("/manage/people?search=kat").text
    for action in ("block", "unblock"):
        submit_form(client, f"{url}/blocked", action=action)
        assert get_entry(directory, "<i>Kat</i>").disabled == (action == "block")
    for action in ("new", "remove"):
        submit_form(client, f"{url}/card", action=action, card="0004711815")
        assert bool(get_person(directory, "<i>Kat</i>").card) == (action == "new")


def test_a_stale_access_form_does_not_overwrite_a_commands_change(client, directory):
    url = add_person(client, "Lee")
    fields = {"doors": "front", "hours": "sat 09:00-12:00", "valid_until": "2090-01-01"}

    def read_version():
        return re.search(r'name="version" value="(.+?)"', client.get(url).text)[1]

    stale_version = read_version()
    run_voxlatch("access", "Lee", "--disable", "--roster", directory)
    assert "command line" in read_entries(directory)[0].actor
    assert submit_form(client, f"{url}/rules", version=stale_version, **fields).status_code == 400
    assert submit_form(client, f"{url}/rules", version=read_version(), **fields).status_code == 303
    entry = get_entry(directory, "Lee")
    assert (entry.valid_until, entry.disabled) == (date(2090, 1, 1), True)


def test_a_group_and_closed_days_are_added_and_removed(client, directory):
    submit_form(client, "/manage/group", name="Nights", doors="any", hours="mon 22:00-06:00")
    submit_form(client, "/manage/closed-days", first="2089-12-24", last="2089-12-26")
    rules = RosterSnapshot.read(directory).rules
    assert "Nights" in rules.groups and "2089" in str(rules.closed)
    assert "Nights" in client.get("/manage/rules").text
    submit_form(client, "/manage/group/delete?group=Nights")
    submit_form(client, "/manage/closed-days", reopen="2089-12-24..2089-12-26")
    rules = RosterSnapshot.read(directory).rules
    assert "Nights" not in rules.groups and "2089" not in str(rules.closed)


def test_an_import_changes_nothing_until_its_preview_is_applied(client, directory):
    file = io.BytesIO(b"name,group\nMia,Day shift\n"), "staff.csv"
    preview = submit_form(client, "/manage/import", file=file).text
    assert get_entry(directory, "Mia") is None
    fields = dict(re.findall(r'name="(content|fingerprint)" value="(.+?)"', preview))
    submit_form(client, "/manage/import/apply", **fields)
    assert get_entry(directory, "Mia").groups == ["Day shift"]


def test_a_downloaded_backup_restores_the_roster_and_the_audit_log(client, directory, tmp_path):
    add_person(client, "Noor")
    with submit_form(client, "/manage/backup", passphrase="", repeat="") as response:
        (tmp_path / "backup.zip").write_bytes(response.data)
    run_voxlatch("restore", tmp_path / "backup.zip", "--roster", restored := tmp_path / "roster")
    assert get_entry(restored, "Noor") == get_entry(directory, "Noor") is not None
    assert any(entry.actor == "Owner" for entry in read_entries(restored))


def test_an_export_holds_only_that_persons_data(client):
    add_person(client, "Omar")
    with submit_form(client, "/manage/export", name="Omar") as response:
        archive = zipfile.ZipFile(io.BytesIO(response.data))
    content = b"".join(map(archive.read, archive.namelist()))
    assert b"Omar" in content and MEMBER.encode() not in content


def test_a_door_that_is_behind_still_admits_a_blocked_person(client, directory):
    add_person(client, "Pat")  # gives the roster of 0.2.0 a current revision
    before = RosterSnapshot.read(directory)
    store_access_snapshot(before, [])
    member_id = before.history.members[MEMBER]
    submit_form(client, f"/manage/people/{member_id}/blocked", action="block")
    stale = read_access_snapshot(directory, before.manifest.revision)
    admissions = find_stale_admissions(stale, RosterSnapshot.read(directory), "front", get_local_time())
    assert admissions == [(member_id, "blocked")]


def test_one_of_many_concurrent_uses_of_a_link_succeeds(client, directory):
    token = enrollments.create_link(directory, add_person(client, "Quinn").rpartition("/")[2])
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: enrollments.claim_link(directory, token, "I agree"), range(6)))
    assert sum(result is not None for result in results) == 1


def test_a_rejected_form_names_no_command_and_no_path(client, directory):
    fields = {"name": "Rae", "doors": "any", "hours": "any", "valid_until": "2090-01-01"}
    for changes, message in [
        ({"valid_from": "2091-01-01"}, "The start is not before the end."),
        ({"valid_until": "2001-01-01"}, "The end 2001-01-01 is in the past; give a later one."),
        ({"mode": "groups", "groups": "Nobody"}, "There is no group &#39;Nobody&#39;."),
    ]:
        assert (
            f'role="alert">{message}<' in submit_form(client, "/manage/people/new", **fields | changes).text
        )


def test_the_list_and_the_persons_page_agree_on_who_is_often_refused(client, services):
    urls = {name: add_person(client, name) for name in ("Sam", "Tam")}
    denials = [{"speaker": "Sam"}, {"resembles": "Sam"}, {"speaker": "Sam", "resembles": "Sam"}]
    denials += [{"speaker": "Tam"}, {"speaker": "Tam", "resembles": "Sam"}]
    store_payloads(
        services.database,
        *(
            make_event(**{"event_type": "denied", "reason": "disabled", "speaker": None} | fields)
            for fields in denials
        ),
    )
    listing = client.get("/manage/people?show=refused").text
    assert "Refused 3 times" in listing and "<bdi>Tam" not in listing
    assert "Refused 3 times" in client.get(urls["Sam"]).text
    assert "Refused" not in client.get(urls["Tam"]).text
    assert "voxlatch access" not in client.get("/events").text
