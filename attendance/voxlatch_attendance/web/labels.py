"""The display text, advice and severity of each problem, event type and correction."""

from typing import NamedTuple

from voxlatch.door.reasons import explain_denial, get_reason_description


class Label(NamedTuple):
    text: str
    advice: str = ""
    severity: str = "warn"
    console_advice: str = ""  # replaces `advice` in the console, where that names a command


_ENROLL_ADVICE = "Enroll people with voxlatch enroll, then send them to the door with voxlatch push."
_NETWORK_ADVICE = "Check its power and network. Its events wait in its journal."

_PROBLEM_LABELS = {
    "forced": Label("Forced open", "Go and look: it opened while it was locked.", "bad"),
    "held_open": Label("Held open", "Shut the door.", "bad"),
    "alarm": Label("Alarm", "Go and look.", "bad"),
    "offline": Label("Offline", _NETWORK_ADVICE, "bad"),
    "silent": Label("Silent: its heartbeat has stopped", _NETWORK_ADVICE, "bad"),
    "microphone": Label("Microphone fault", "It may hear nobody. Run voxlatchd check there.", "bad"),
    "nobody_enrolled": Label("Nobody is enrolled", _ENROLL_ADVICE, "bad", "Enroll people under People."),
    "behind": Label(
        "Roster is behind",
        "It may admit someone who has left. Run voxlatch push --watch.",
        "bad",
        "It may admit someone who has left. See Doors.",
    ),
    "lockdown": Label("Locked down", "It lets nobody in until it is released."),
    "repeated_failures": Label(
        "Repeated failures", "Look at its refusals: was it a member, or someone trying?"
    ),
    "roster": Label(
        "Roster fault",
        "It goes on with the last good roster. Push again.",
        console_advice="It goes on with the last good roster. See Doors.",
    ),
    "journal": Label("Journal fault", "A restart could lose events. Check its memory card."),
    "loudspeaker": Label("Loudspeaker fault", "Nobody hears its prompts. Check the cable."),
    "keypad": Label("Keypad fault", "It may take no PIN or card. Check the cable."),
    "fault": Label("Fault", "Run voxlatchd check there."),
    "events_lost": Label("Events were lost", "Hours may be missing. Look for days to mend."),
    "clock_unset": Label("Clock not set", "Restore its network time; its events then get their true times."),
    "clock_wrong": Label("Clock is wrong", "It is minutes away from this server's. Check both."),
    "throttled": Label("Pausing after repeated failures", "This passes by itself."),
    "awaited": Label("Events still to fetch", "If this lasts, check the broker's ACL."),
    "broker": Label("The broker was unreachable"),
}

_EVENT_TYPE_LABELS = {
    "granted": Label("Let through", severity="good"),
    "identified": Label("Recognized", severity="good"),
    "denied": Label("Refused"),
    "exit": Label("Exit", severity=""),
    "unlocked": Label("Unlocked", severity=""),
    "alarm": Label("Alarm", severity="bad"),
    "fault": Label("Fault", severity="bad"),
}

CORRECTION_LABELS = {
    "out": "Went out",
    "in": "Came in",
    "seen": "Was seen",
    "either": "Came in or went out",
    "ignore": "Event ignored",
    "illness": "Illness",
    "leave": "Leave",
    "none": "No absence",
    "partial": "Absent for part of the day",
}
ANOMALY_LABELS = {
    "no out": "Add the out",
    "no in": "Add the in",
    "clock not set": "Give the true time",
    "direction unsure": "Check the direction",
    "worked while absent": "Choose what counts",
}


def describe_event_type(code: str) -> Label:
    return _EVENT_TYPE_LABELS.get(code) or Label(_format_code(code).capitalize(), severity="")


def describe_reason(event_type: str, code: str | None, noisy: bool | None = None) -> Label:
    """Return the label of the reason `code`, which may be an unknown one from a newer door."""
    if event_type == "denied" and code:
        explanation = explain_denial(code, noisy=bool(noisy))
        advice, console_advice = (
            text and format_sentence(text.replace("`", ""))
            for text in (explanation.advice, explanation.remedy)
        )
        return Label(
            format_sentence(explanation.description).rstrip("."), advice, console_advice=console_advice
        )
    return Label(get_reason_description(code or ""))


def describe_problem(kind: str, detail: str) -> Label:
    label = _PROBLEM_LABELS[kind]
    return label._replace(text=f"{label.text}: {_format_code(detail)}") if detail else label


def format_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _format_code(code: str) -> str:
    return code.replace("_", " ")
