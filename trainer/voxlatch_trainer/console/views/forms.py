"""What the views share: redisplaying a rejected form, the access fields, and links to hand over."""

from collections.abc import Callable
from datetime import date, datetime
from functools import wraps
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import segno
from flask import abort, flash, g, redirect, request, url_for
from flask.typing import ResponseReturnValue
from markupsafe import Markup

from voxlatch.errors import VoxlatchError
from voxlatch.roster.dates import get_end_time
from voxlatch.roster.manifest import Person
from voxlatch.roster.rules import ANY, Entry, Group, to_list
from voxlatch.roster.snapshot import RosterSnapshot
from voxlatch_trainer.admin.access import ListEdit
from voxlatch_trainer.admin.doors import read_door_names
from voxlatch_trainer.console.security import is_loopback
from voxlatch_trainer.console.services import get_services

View = Callable[..., ResponseReturnValue]


class SharedLink(NamedTuple):
    url: str
    qr_code: Markup
    is_local: bool  # no other machine can open it


def redisplay_on_error(render_page: Callable[..., str]) -> Callable[[View], View]:
    """Decorate a form's handler, so that an error shows `render_page` again with what was submitted."""

    def decorate_view(view: View) -> View:
        @wraps(view)
        def handle_form(**arguments: Any) -> ResponseReturnValue:
            try:
                return view(**arguments)
            except VoxlatchError as error:
                g.form_error = error.problem
                return render_page(**arguments), 400

        return handle_form

    return decorate_view


def get_form_value(endpoint: str, name: str, default: Any) -> Any:
    """Return the field `name` as it was submitted to `endpoint` in this request, or else `default`.

    The result has the type of `default`: a list for a group of checkboxes, and a bool for a single one.
    """
    if request.endpoint != endpoint:
        return default
    if isinstance(default, bool):
        return name in request.form
    return request.form.getlist(name) if isinstance(default, list) else request.form.get(name, default)


def redirect_with_message(message: str, endpoint: str, **arguments: Any) -> ResponseReturnValue:
    flash(message, "good")
    return redirect(url_for(endpoint, **arguments), 303)


def get_snapshot() -> RosterSnapshot:
    return get_services().roster.get_snapshot()


def get_member(member_id: str) -> Person:
    return get_snapshot().people.get(member_id) or abort(404, "This person is not in the roster.")


def list_door_names(snapshot: RosterSnapshot) -> list[str]:
    """Return the doors that have reported, and any others that a rule names."""
    group_doors = {
        door.strip().lower() for group in snapshot.rules.groups.values() for door in to_list(group.doors)
    }
    return sorted((read_door_names(snapshot.directory) | snapshot.rules.door_names | group_doors) - {ANY})


def build_rule_fields(rule: Entry | Group | None) -> dict[str, Any]:
    """Return the initial values of the fields for doors and hours."""
    return {
        "doors": [door.strip().lower() for door in to_list(rule.doors)] if rule else [],
        "hours": "; ".join(to_list(rule.hours)) if rule and rule.hours is not None else ANY,
        "when_closed": bool(rule and rule.when_closed),
    }


def build_limit_fields(key: str, limit: date | None) -> dict[str, str]:
    """Return the initial values of the date and time fields `key`, for `valid_from` or `valid_until`."""
    time_text = f"{limit:%H:%M}" if isinstance(limit, datetime) else ""
    return {key: limit.isoformat()[:10] if limit else "", f"{key}_time": time_text}


def read_limit(key: str) -> str:
    """Return the date and time fields `key` as `set_validity` takes them."""
    day, time_text = request.form.get(key, "").strip(), request.form.get(f"{key}_time", "").strip()
    if time_text and not day:
        raise VoxlatchError(f"the time {time_text} has no date; choose the day too")
    return f"{day} {time_text}".strip() or ANY


def read_doors_and_hours() -> tuple[ListEdit, ListEdit]:
    doors = request.form.getlist("doors")
    hours = [span.strip() for span in request.form.get("hours", "").split(";") if span.strip()]
    if not doors:
        raise VoxlatchError("choose at least one door")
    if ANY in doors and len(doors) > 1:
        raise VoxlatchError("choose either every door or single doors")
    if not hours:
        raise VoxlatchError('give the hours, like "mon-fri 08:00-18:00", or write "any"')
    return ListEdit(doors), ListEdit(hours)


def read_access_lists() -> dict[str, Any]:
    """Return the `groups`, or else the `doors` and `hours`, of an `AccessEdit`."""
    if request.form.get("mode") != "groups":
        return dict(zip(("doors", "hours"), read_doors_and_hours(), strict=True))
    if not (groups := request.form.getlist("groups")):
        raise VoxlatchError("choose at least one group")
    return {"groups": ListEdit(groups)}


def has_expired(entry: Entry | None, now: datetime) -> bool:
    return bool(entry and entry.valid_until and get_end_time(entry.valid_until) <= now)


def build_shared_link(endpoint: str, token: str) -> SharedLink:
    base_url = get_services().options.public_url or request.host_url
    url = base_url.rstrip("/") + url_for(endpoint, token=token)
    qr_code = segno.make_qr(url).svg_inline(
        omitsize=True, light="#fff", svgclass="qr", title="QR code of the link"
    )
    return SharedLink(url, Markup(qr_code), is_loopback(urlsplit(url).hostname or ""))
