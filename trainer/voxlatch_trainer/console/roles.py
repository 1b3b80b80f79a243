"""Who may use each page and form. An endpoint that is not listed here is refused to everyone."""

from enum import StrEnum


class Role(StrEnum):
    VIEWER = "viewer"
    RECEPTION = "reception"
    ADMINISTRATOR = "administrator"


PUBLIC_ENDPOINTS = frozenset(
    {
        "static",
        "assets.static",
        "login.show_form",
        "login.sign_in",
        "login.show_invitation",  # this and the following need a one-time token
        "login.redeem_invitation",
        "enrollment.show_consent",
        "enrollment.claim_link",
    }
)

# These belong to one enrollment: to reception at the desk, or else to the browser that used its link.
RECORDING_ENDPOINTS = frozenset(
    {
        "recording.show_step",
        "recording.add_utterance",
        "recording.discard_text",
        "recording.run_trial",
        "recording.finish_enrollment",
    }
)

_VIEWER_ENDPOINTS = frozenset(
    {
        "pages.now",
        "pages.month",
        "pages.events",
        "pages.doors",
        "pages.download",
        "person.show",
        "login.sign_out",
        "login.show_account",
        "login.change_password",
    }
)
_RECEPTION_ENDPOINTS = _VIEWER_ENDPOINTS | {
    "pages.acknowledge",
    "person.add",
    "person.correct",
    "setup.show_progress",
    "people.list_people",
    "people.show_new_person",
    "people.add_person",
    "people.show_visitor_form",
    "people.add_visitor",
    "member.show_member",
    "member.change_rules",
    "member.rename_member",
    "member.set_blocked",
    "member.change_pin",
    "member.change_card",
    "staff.show_form",
    "staff.preview_import",
    "staff.apply_import",
    "rules.show_rules",
    "enrollment.show_options",
    "enrollment.start_at_desk",
    "enrollment.create_link",
    "enrollment.play_phrase",
    "enrollment.confirm_enrollment",
    "enrollment.cancel_enrollment",
    "doors.list_doors",
    "doors.show_lockdown",
    "doors.change_lockdown",
}
_ADMINISTRATOR_ENDPOINTS = _RECEPTION_ENDPOINTS | {
    "setup.create_roster",
    "rules.show_group",
    "rules.save_group",
    "rules.delete_group",
    "rules.change_closed_days",
    "doors.add_door",
    "doors.retire_door",
    "accounts.list_accounts",
    "accounts.invite_account",
    "accounts.change_account",
    "settings.show_alerts",
    "settings.change_alerts",
    "settings.show_audit_log",
    "data.show_data",
    "data.download_backup",
    "data.save_consent_text",
    "data.export_person",
    "data.erase_attendance",
    "data.show_erasure",
    "data.forget_member",
}
_ENDPOINTS_BY_ROLE = {
    Role.VIEWER: _VIEWER_ENDPOINTS,
    Role.RECEPTION: _RECEPTION_ENDPOINTS,
    Role.ADMINISTRATOR: _ADMINISTRATOR_ENDPOINTS,
}


def is_allowed(role: Role, endpoint: str) -> bool:
    return endpoint in _ENDPOINTS_BY_ROLE[role]
