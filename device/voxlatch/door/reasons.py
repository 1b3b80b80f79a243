"""The one table of event reasons and their advice, for the door, `voxlatchd status` and attendance."""

from typing import NamedTuple


class Explanation(NamedTuple):
    """Phrases in lower case and without a final period, so that they fit into a line or a sentence."""

    description: str
    remedy: str
    command_hint: str = ""  # continues `remedy`, for a reader who has no console

    @property
    def advice(self) -> str:
        return f"{self.remedy} {self.command_hint}".rstrip()


NOISE_ADVICE = "have them come closer, or shelter the microphone from the noise"
_RULES_ADVICE = "if they should get in, change their rules", "with `voxlatch access`, then push"

# Noise can cause these denials, so NOISE_ADVICE replaces their advice when the event is marked `noisy`.
_ACOUSTIC_DENIALS = {
    "stranger": Explanation(
        "the voice was not recognized",
        "if it was a member, add a recording through this door",
        "with `voxlatch record`, then push",
    ),
    "ambiguous": Explanation("the voice matched two members", "give both a phrase", "with `voxlatch record`"),
    "too_short": Explanation("too little was said", "they should say their whole phrase, or a sentence"),
    "no_speech": Explanation("no speech was heard", "they should speak closer to the microphone"),
    "no_phrase": Explanation("no member's phrase was heard", "they should start with their own phrase"),
    "wrong_digits": Explanation(
        "the answer was not the requested digits",
        "they should say only those digits, in the language that they recorded",
    ),
}

DENIAL_EXPLANATIONS = _ACOUSTIC_DENIALS | {
    "empty_roster": Explanation(
        "nobody is enrolled at this door", "enroll people", "with `voxlatch enroll`, then push"
    ),
    "no_digits": Explanation(
        "their ten digits have never been enrolled",
        "record the ten digits",
        "with `voxlatch record` or `voxlatch enroll --digits`, then push",
    ),
    "expired": Explanation(
        "no answer came in time", "they should say the digits right after the beep, or raise `answer_s`"
    ),
    "wrong_pin": Explanation(
        "the PIN was nobody's", "if a member forgot theirs, give a new one", "with `voxlatch access --pin`"
    ),
    "wrong_card": Explanation(
        "the card was nobody's", "if it is a member's, add it", "with `voxlatch access --card`, then push"
    ),
    "no_code": Explanation("no PIN or card came first", "they should use their PIN or card before speaking"),
    "busy": Explanation("the door was recording", "they should try again afterwards"),
    "throttled": Explanation("the door was pausing after several failures", "they should wait, then retry"),
    "lockdown": Explanation("the door was in lockdown", "release the lockdown when it is safe to do so"),
    "no_entry": Explanation("they have no access rule", *_RULES_ADVICE),
    "disabled": Explanation("their access is disabled", *_RULES_ADVICE),
    "wrong_door": Explanation("not allowed at this door", *_RULES_ADVICE),
    "outside_hours": Explanation("not allowed at that hour", *_RULES_ADVICE),
    "closed": Explanation("it was a closed day", *_RULES_ADVICE),
    "not_yet_valid": Explanation("their access has not begun", *_RULES_ADVICE),
    "no_longer_valid": Explanation("their access has ended", *_RULES_ADVICE),
    "clock_untrusted": Explanation(
        "their access is limited in time, and the door's clock was not set", "restore the door's network time"
    ),
}
NO_DIGITS_ADVICE = DENIAL_EXPLANATIONS["no_digits"].advice

# The reasons of other event types. One that is not listed is self-explanatory.
_REASON_DESCRIPTIONS = {
    "voice": "by voice",
    "phrase": "by their phrase",
    "challenge": "by the digits",
    "pin": "by their PIN",
    "card": "by their card",
    "button": "by the button",
    "remote": "by a remote command",
    "forced": "forced open",
    "clock": "the clock is set",
}


def get_reason_description(reason: str) -> str:
    """Return the description of `reason` for an event whose type is not `denied`."""
    return _REASON_DESCRIPTIONS.get(reason, reason.replace("_", " "))


def explain_denial(reason: str, *, noisy: bool = False) -> Explanation:
    """Return the explanation of `reason`. An unknown reason, as from a newer door, has no advice."""
    explanation = DENIAL_EXPLANATIONS.get(reason, Explanation(reason.replace("_", " "), ""))
    description = explanation.description + (", and it was noisy" if noisy else "")
    if noisy and reason in _ACOUSTIC_DENIALS:
        return Explanation(description, NOISE_ADVICE)
    return explanation._replace(description=description)
