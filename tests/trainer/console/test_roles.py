"""Each route of the console against each role, and the guards that precede the role check."""

import re

import pytest

from tests.harnesses.console import PASSWORD, create_client, submit_form
from voxlatch_trainer.console.app import create_app
from voxlatch_trainer.console.roles import Role
from voxlatch_trainer.console.store import accounts, enrollments

ROLES = ["anonymous", *Role]
ENDPOINTS_BY_MIN_ROLE = {
    "anonymous": """static assets.static login.show_form login.sign_in login.show_invitation
        login.redeem_invitation enrollment.show_consent enrollment.claim_link""",
    "viewer": """pages.now pages.month pages.events pages.doors pages.download person.show
        login.show_account login.change_password login.sign_out""",
    "reception": """pages.acknowledge person.add person.correct setup.show_progress people.list_people
        people.show_new_person people.add_person people.show_visitor_form people.add_visitor
        member.show_member member.change_rules member.rename_member member.set_blocked member.change_pin
        member.change_card staff.show_form staff.preview_import staff.apply_import rules.show_rules
        enrollment.show_options enrollment.start_at_desk enrollment.create_link enrollment.play_phrase
        enrollment.confirm_enrollment enrollment.cancel_enrollment doors.list_doors doors.show_lockdown
        doors.change_lockdown recording.show_step recording.add_utterance recording.discard_text
        recording.run_trial recording.finish_enrollment""",
    "administrator": """setup.create_roster rules.show_group rules.save_group rules.delete_group
        rules.change_closed_days doors.add_door doors.retire_door accounts.list_accounts
        accounts.invite_account accounts.change_account settings.show_alerts settings.change_alerts
        settings.show_audit_log data.show_data data.download_backup data.save_consent_text
        data.export_person data.erase_attendance data.show_erasure data.forget_member""",
}


@pytest.fixture(scope="module")
def app(services):
    return create_app(services, lambda: None)


@pytest.mark.parametrize("role", ROLES)
def test_each_route_admits_exactly_its_roles(app, services, role):
    """A POST has no CSRF token, so one that passes the role check must fail the CSRF check."""
    min_roles = {name: role for role, names in ENDPOINTS_BY_MIN_ROLE.items() for name in names.split()}
    assert min_roles.keys() == app.view_functions.keys()
    client = app.test_client() if role == "anonymous" else create_client(app, services, role, role)
    member_id = next(iter(services.roster.get_snapshot().people))
    enrollment_id = enrollments.start_at_desk(services.options.roster_directory, member_id, "I agree")
    values = {"member_id": member_id, "enrollment_id": enrollment_id, "account_id": 1, "sheet": "days"}
    for rule in app.url_map.iter_rules():
        url = rule.build({name: values.get(name, "unknown") for name in rule.arguments})[1]
        response = client.open(url, method="POST" if "POST" in rule.methods else "GET")
        is_refused = response.status_code == 401 or response.location == "/login"
        is_refused |= "may not do this" in response.text
        assert is_refused == (ROLES.index(role) < ROLES.index(min_roles[rule.endpoint])), rule
        assert response.status_code < 500, rule
        if "POST" in rule.methods and not is_refused:
            assert "came from another site" in response.text, rule


def test_an_unknown_host_name_remote_http_and_a_large_form_are_refused(app):
    client, remote = app.test_client(), {"REMOTE_ADDR": "192.0.2.1"}
    assert client.get("/login", base_url="http://rebound.example").status_code == 400
    assert client.get("/login", environ_overrides=remote).status_code == 403
    assert client.get("/login", base_url="https://localhost", environ_overrides=remote).status_code == 200
    assert client.post("/login", data={"name": "x" * 200_000}).status_code == 413


def test_the_sixth_wrong_password_is_refused_unchecked(app):
    responses = [submit_form(app.test_client(), "/login", name="Eve", password="wrong") for _ in range(6)]
    assert [response.status_code for response in responses] == [400] * 5 + [429]


def test_a_new_password_and_a_removal_end_sessions(app, services):
    create_client(app, services, "Owner", Role.ADMINISTRATOR)
    client, other_client = create_client(app, services, "Kim", Role.VIEWER), app.test_client()
    assert submit_form(other_client, "/login", name="kim", password=PASSWORD).status_code == 303
    submit_form(client, "/account", current=PASSWORD, password=PASSWORD * 2, repeat=PASSWORD * 2)
    assert (client.get("/month").status_code, other_client.get("/month").status_code) == (200, 303)
    roster = services.options.roster_directory
    accounts.remove_account(
        roster, next(row.id for row in accounts.list_accounts(roster) if row.name == "Kim")
    )
    assert client.get("/month").status_code == 303


def test_a_link_works_once_and_a_block_cancels_its_enrollment(app, services):
    roster, member_id = services.options.roster_directory, next(iter(services.roster.get_snapshot().people))
    url, hire = f"/join/{enrollments.create_link(roster, member_id)}", app.test_client()
    consent = re.search(r'name="consent" value="(\w+)"', hire.get(url).text)[1]
    location = submit_form(hire, url, consent=consent).location
    assert submit_form(app.test_client(), url, consent=consent).status_code == 404
    assert (hire.get(location).status_code, app.test_client().get(location).status_code) == (200, 403)
    assert (hire.get(url).location, app.test_client().get(url).status_code) == (location, 404)
    reception = create_client(app, services, "Desk", Role.RECEPTION)
    submit_form(reception, f"/manage/people/{member_id}/blocked", action="block")
    assert hire.get(location).status_code == 404
