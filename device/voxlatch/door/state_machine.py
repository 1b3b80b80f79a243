"""The door's state machine. Every code path that unlocks the door is in this module."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from voxlatch.door.credential_input import Credential
from voxlatch.door.events import Event, Prompt, SpeechRequest, Timestamp
from voxlatch.door.inputs import Edge
from voxlatch.door.lock import LockState
from voxlatch.door.policy import Policy
from voxlatch.door.rate_limit import CredentialRateLimiter, DecayingFailureCount, Throttle
from voxlatch.door.reasons import NO_DIGITS_ADVICE
from voxlatch.recognition.challenge import MAX_ROUNDS
from voxlatch.recognition.verdict import Verdict
from voxlatch.roster.rules import Rules

LISTEN_WINDOW_S = 10  # after the talk button, a code or a rejected attempt
READMISSION_INTERVAL_S = 5  # a speaker who is accepted again within this time gets no second event
MAX_COMMAND_AGE_S = 10
_RECENT_COMMAND_COUNT = 32  # stored, so that none is replayed after the clock is set back
_SNAPSHOT_INTERVAL_S = 60
_PAUSE_TIMEOUT_S = 4  # how long a prompt waits for a pause in the speech
_PLAYBACK_TIMEOUT_S = 20  # playback that takes longer has hung
_ANSWER_GRACE_S = 1  # for the end of an answer to be captured and scored
_NON_ATTEMPT_REASONS = ("too_short", "no_speech", "no_phrase")

Phase = Literal["idle", "called", "prompting", "answering", "recording"]
CommandName = Literal["unlock", "lock", "lockdown", "release"]


@dataclass(frozen=True)
class Command:
    """A remote command. The field names are keys of MQTT payloads and of `memory.json`."""

    command: CommandName
    time: float  # Unix time by the sender's clock


@dataclass(frozen=True)
class PersistentDoorState:
    """The state that survives a restart, with Unix times. The field names are keys of `memory.json`."""

    lockdown: bool = False
    failures: int = 0
    failed_at: float = 0
    commanded_at: float = 0
    suspicion: float = 0
    guesses: float = 0
    guessed_at: float = 0
    suspected_at: float | None = None  # None in a file of 0.2.0, which used `failed_at` for both
    saved_at: float = 0  # by the same clock as the penalties' times, so their minimum age is known
    commands: tuple[Command, ...] = ()  # the last `_RECENT_COMMAND_COUNT`
    expired: tuple[datetime, ...] = ()  # those of `Rules.expiries` that have passed


class Door:
    """The state machine. Methods take the current time, and append to `output` for the caller to drain."""

    def __init__(
        self,
        policy: Policy,
        generate_digits: Callable[[], str],
        now: Timestamp,
        stored_state: PersistentDoorState,
        *,
        is_door_open: bool = False,
    ) -> None:
        self.policy = policy
        self.rules = Rules()
        self.output: list[Event | Prompt | SpeechRequest] = []
        self.lock_state = LockState(policy, now.monotonic_s, is_door_open)
        self._remote_lockdown = stored_state.lockdown and policy.remote_lockdown
        self._roster_lockdown = False
        self._expired = frozenset(stored_state.expired)
        failed_s, suspected_s, guessed_s = (
            _convert_to_monotonic(timestamp, stored_state.saved_at, now)
            for timestamp in (
                stored_state.failed_at,
                stored_state.suspected_at or stored_state.failed_at,
                stored_state.guessed_at,
            )
        )
        self.throttle = Throttle(policy.failures, policy.wait_s, stored_state.failures, failed_s)
        self.recent_failures = DecayingFailureCount(max(stored_state.suspicion, 0), suspected_s)
        self.credential_limiter = CredentialRateLimiter(stored_state.guesses, guessed_s)
        self.phase: Phase = "idle"
        self.claim: str | None = None  # the speaker whose phrase or code started the attempt
        self.round = 0  # of the current challenge, from 1
        self.digits = ""  # of the pending prompt
        self.listen_until_s = -math.inf
        self._credential: Credential | None = None  # the kind that set `claim`
        self._generate_digits = generate_digits
        self._phase_deadline_s = math.inf
        self._readmission_times_s: dict[str, float] = {}
        self._commanded_at = stored_state.commanded_at
        self._recent_commands = deque(stored_state.commands, _RECENT_COMMAND_COUNT)
        self._snapshot_time = now  # relates the penalties' monotonic times to the wall clock

    @property
    def lockdown(self) -> bool:
        return self._remote_lockdown or self._roster_lockdown

    @property
    def persistent_state(self) -> PersistentDoorState:
        saved_at = self._snapshot_time.local.timestamp()
        clock_offset_s = saved_at - self._snapshot_time.monotonic_s
        return PersistentDoorState(
            lockdown=self._remote_lockdown,
            failures=self.throttle.failures,
            failed_at=max(self.throttle.failed_s + clock_offset_s, 0),
            commanded_at=self._commanded_at,
            suspicion=self.recent_failures.failures,
            guesses=self.credential_limiter.count,
            guessed_at=self.credential_limiter.updated_s + clock_offset_s,
            suspected_at=self.recent_failures.updated_s + clock_offset_s,
            saved_at=saved_at,
            commands=tuple(self._recent_commands),
            expired=tuple(sorted(self._expired)),
        )

    def is_listening(self, now: Timestamp) -> bool:
        """Return whether unprompted speech is processed at `now`."""
        return self.phase == "idle" and (
            not self.policy.listens_on_request or now.monotonic_s < self.listen_until_s
        )

    def get_wait_s(self, now_s: float, *, by_code: bool = False) -> int:
        """Return the seconds until the next allowed attempt, which is a PIN or card if `by_code`."""
        credential_wait_s = self.credential_limiter.get_remaining_s(now_s) if by_code else 0
        return math.ceil(max(self.throttle.get_remaining_s(now_s), credential_wait_s))

    def tick(self, now: Timestamp, *, is_speech_active: bool) -> None:
        """Apply the timeouts that are due at `now`. `is_speech_active` delays a requested prompt."""
        self.output += self.lock_state.tick(now.monotonic_s)
        self._refresh_snapshot(now)
        self._record_expiries(now)
        is_overdue = now.monotonic_s >= self._phase_deadline_s
        if self.phase == "called" and (is_overdue or not is_speech_active):
            self._issue_prompt(now)
        elif self.phase == "recording" and is_overdue:
            self.stop_recording()
        elif is_overdue:
            self.handle_answer(now, Verdict("no_speech"))

    def handle_verdict(self, now: Timestamp, verdict: Verdict) -> None:
        """Handle the `verdict` on free speech or a phrase."""
        verdict = self._enforce_claim(verdict)
        name = verdict.speaker
        if not self.is_listening(now) or (
            name and now.monotonic_s < self._readmission_times_s.get(name, -math.inf)
        ):
            return
        if self.policy.unlock_on is None and name:
            self._grant_access(now, name, verdict.reason, verdict.score, self._build_details())
        elif self.policy.unlock_on is None or verdict.reason in _NON_ATTEMPT_REASONS:
            self._deny_access(verdict.reason, verdict)
        elif self.policy.unlock_on == "challenge" and verdict.reason == "prompt":
            self._start_challenge(now, verdict.resembles)
        elif self.policy.unlock_on == "challenge":  # free speech cannot unlock, so it counts as no failure
            self._deny_access(verdict.reason, replace(verdict, speaker=None))
        elif self.lockdown:
            self._deny_access("lockdown", verdict)
        elif not self.throttle.allows_attempt(now.monotonic_s, name):
            if (
                name
                and self.throttle.get_remaining_s(now.monotonic_s)
                and not self._find_rule_denial(now, name)
            ):
                self.throttle.reserve_attempt(name)
            self._deny_access("throttled", verdict, wait_s=self.get_wait_s(now.monotonic_s))
        else:
            self._decide_attempt(now, verdict)

    def handle_credential(self, now: Timestamp, credential: Credential, name: str | None) -> None:
        """Handle a PIN or card whose holder is `name`. A wrong one (None) counts even while throttled."""
        policy, details = self.policy, dict[str, object](credential=credential)
        if not policy.keypad or (name and now.monotonic_s < self._readmission_times_s.get(name, -math.inf)):
            return
        if policy.code_first and self.phase not in ("idle", "recording"):
            return  # otherwise a code would get a new prompt without a counted failure
        if policy.code_first:
            self.listen_until_s = -math.inf
        if denial_reason := self._find_credential_denial(now, credential, name):
            if denial_reason == "throttled":
                details["wait_s"] = self.get_wait_s(now.monotonic_s, by_code=True)
            self.output.append(Event("denied", denial_reason, name, details=details))
            was_checked = not self.credential_limiter.get_remaining_s(now.monotonic_s)
            if not name and was_checked and denial_reason not in ("lockdown", "busy"):
                self._record_wrong_code(now, counts_as_attempt=denial_reason != "throttled")
        elif name and not policy.code_first:
            self._grant_access(now, name, credential, None, {})
            if self.phase != "recording":
                self._enter_phase("idle")
        elif policy.unlock_on == "challenge":
            self._credential = credential
            self._start_challenge(now, name)
        else:
            self._credential, self.claim = credential, name
            self._open_listen_window(now)
            self.output.append(SpeechRequest())

    def handle_prompt_finished(self, now: Timestamp) -> None:
        """Start the answer timeout, since playback of the prompt has ended."""
        if self.phase == "prompting":
            self._enter_phase(
                "answering", now.monotonic_s + self.policy.answer_s + _ANSWER_GRACE_S, self.digits
            )

    def handle_answer(self, now: Timestamp, verdict: Verdict) -> None:
        """Handle the `verdict` on the single answer to the pending prompt."""
        if self.phase not in ("prompting", "answering"):
            return
        verdict = self._enforce_claim(verdict)
        is_in_time = self.phase == "answering" and now.monotonic_s < self._phase_deadline_s
        if not is_in_time or verdict.reason == "no_speech":
            self._decide_attempt(now, Verdict("expired", resembles=self.claim))
        elif verdict.reason != "again":
            self._decide_attempt(now, verdict)
        elif self.round < MAX_ROUNDS and not self.lockdown:
            self._issue_prompt(now, noisy=verdict.noisy)
            return
        else:
            self._decide_attempt(now, replace(verdict, reason="stranger", resembles=self.claim))
        self._enter_phase("idle")

    def handle_edge(self, now: Timestamp, edge: Edge) -> None:
        """Handle a debounced `edge` of the door contact, the exit button or the talk button."""
        if edge.switch == "contact":
            self.output += (
                self.lock_state.handle_door_closed(now.monotonic_s)
                if edge.closed
                else self.lock_state.handle_door_opened(now.monotonic_s)
            )
        elif edge.closed and edge.switch == "exit_button":
            self.lock_state.unlock(now.monotonic_s)
            self.output.append(Event("exit", "button"))
        elif edge.closed and self.policy.code_first:
            if self.phase == "idle" and not self.is_listening(now):
                self.output.append(Event("denied", "no_code"))
        elif edge.closed and self.policy.unlock_on != "challenge":
            self._open_listen_window(now)
        elif edge.closed and self.phase == "idle":
            self._start_challenge(now)

    def handle_command(self, now: Timestamp, command: Command) -> str | None:
        """Execute the remote `command`, or return why it is rejected."""
        is_lockdown_command = command.command in ("lockdown", "release")
        if not (self.policy.remote_lockdown if is_lockdown_command else self.policy.remote_unlock):
            return "it is not enabled in the door's settings"
        if rejection := self._register_command(now, command):
            return rejection
        if command.command == "unlock" and self.lockdown:
            return "the door is in lockdown"
        if command.command == "unlock":
            self.lock_state.unlock(now.monotonic_s)
            self.output.append(Event("unlocked", "remote"))
        elif command.command == "lock":
            self.lock_state.lock(now.monotonic_s)
        else:
            self.set_lockdown(now, remote=command.command == "lockdown")
        if command.command == "release" and self.lockdown:
            return "`voxlatch lockdown` started this lockdown, and only its --release ends it"
        return None

    def set_lockdown(self, now: Timestamp, *, remote: bool | None = None, roster: bool | None = None) -> None:
        """Set the `remote` command's lockdown or the `roster`'s; None keeps it. Either denies everyone."""
        was_locked_down = self.lockdown
        self._remote_lockdown = self._remote_lockdown if remote is None else remote
        self._roster_lockdown = self._roster_lockdown if roster is None else roster
        if remote or (self.lockdown and not was_locked_down):
            self.lock_state.lock(now.monotonic_s)
        if self.lockdown != was_locked_down:
            self.output.append(Event("lockdown", "started" if self.lockdown else "ended"))

    def start_recording(self, now: Timestamp, limit_s: float, operator: str) -> bool:
        """Suspend recognition for up to `limit_s` while `operator` records. Return False if not idle."""
        if self.phase != "idle":
            return False
        self._enter_phase("recording", now.monotonic_s + limit_s)
        self.output.append(Event("recording", "started", details={"by": operator, "limit_s": limit_s}))
        return True

    def stop_recording(self) -> None:
        if self.phase == "recording":
            self._enter_phase("idle")
            self.output.append(Event("recording", "ended"))

    def _register_command(self, now: Timestamp, command: Command) -> str | None:
        """Record `command` as received, or return why it is stale or repeated.

        A wrong clock must not prevent a lockdown, so a lockdown is exempt from the checks that need the
        clock.
        """
        wall_time, is_lockdown = now.local.timestamp(), command.command == "lockdown"
        is_fresh = abs(wall_time - command.time) <= MAX_COMMAND_AGE_S
        if not is_fresh and (now.clock_trusted or not is_lockdown):
            return f"its time is more than {MAX_COMMAND_AGE_S} s from the door's clock"
        if self._commanded_at > wall_time + MAX_COMMAND_AGE_S:  # the clock was set back since that command
            self._commanded_at = 0
        if command in self._recent_commands or (command.time <= self._commanded_at and not is_lockdown):
            return "it is a repeat, or older than the last command"
        self._commanded_at = max(self._commanded_at, command.time)
        self._recent_commands.append(command)
        return None

    def _refresh_snapshot(self, now: Timestamp) -> None:
        """Update `persistent_state` until its penalties expire, as a restart may find the clock unset."""
        snapshot_s = self._snapshot_time.monotonic_s
        if now.monotonic_s >= snapshot_s + _SNAPSHOT_INTERVAL_S and any(
            penalty.is_active(snapshot_s)
            for penalty in (self.throttle, self.recent_failures, self.credential_limiter)
        ):
            self._snapshot_time = now

    def _record_expiries(self, now: Timestamp) -> None:
        """Store each expiry that passes, so that it stays in effect if the clock is later set back."""
        if now.clock_trusted and (newly_expired := self.rules.find_expired(now.local) - self._expired):
            self._expired = self._expired & self.rules.expiries | newly_expired

    def _enforce_claim(self, verdict: Verdict) -> Verdict:
        """Reject a `verdict` for another speaker than the one whom the PIN or card claimed."""
        is_other_speaker = self.policy.code_first and verdict.speaker not in (None, self.claim)
        return Verdict("stranger", noisy=verdict.noisy) if is_other_speaker else verdict

    def _find_credential_denial(self, now: Timestamp, credential: Credential, name: str | None) -> str | None:
        policy = self.policy
        if self.lockdown:
            return "lockdown"
        if policy.code_first and self.phase == "recording":
            return "busy"
        if self.credential_limiter.get_remaining_s(now.monotonic_s):
            return "throttled"
        denial_reason = (
            (self._find_rule_denial(now, name) if policy.unlock_on else None)
            if name
            else f"wrong_{credential}"
        )
        if self.throttle.allows_attempt(now.monotonic_s, name):
            return denial_reason
        if name and not denial_reason and policy.unlock_on == "voice" and not policy.code_first:
            self.throttle.reserve_attempt(name)  # so that background speech cannot use it up
        return "throttled"

    def _record_wrong_code(self, now: Timestamp, *, counts_as_attempt: bool) -> None:
        """Count a wrong code, also in the throttle if `counts_as_attempt`. Voice thresholds do not change."""
        self._snapshot_time = now
        if self.credential_limiter.record_failure(now.monotonic_s):
            self.output.append(Event("alarm", "repeated_failures"))
        if counts_as_attempt and self.policy.unlock_on:
            self._record_failure(now)

    def _open_listen_window(self, now: Timestamp, attempt: int = 1) -> None:
        """Open the listening window for `attempt`. `MAX_ROUNDS` keeps background speech from extending it."""
        is_exhausted = attempt > MAX_ROUNDS or (attempt > 1 and self.get_wait_s(now.monotonic_s))
        self.round, self.listen_until_s = (
            attempt,
            -math.inf if is_exhausted else now.monotonic_s + LISTEN_WINDOW_S,
        )

    def _start_challenge(self, now: Timestamp, claim: str | None = None) -> None:
        """Start a challenge for the claimed speaker `claim`, unless the door is locked down or throttled."""
        if self.lockdown:
            self.output.append(Event("denied", "lockdown"))
        elif wait_s := self.get_wait_s(now.monotonic_s):
            self.output.append(Event("denied", "throttled", details={"wait_s": wait_s}))
        else:
            self.claim, self.round = claim, 0
            self._enter_phase("called", now.monotonic_s + _PAUSE_TIMEOUT_S)

    def _issue_prompt(self, now: Timestamp, *, noisy: bool = False) -> None:
        self.round += 1
        self._enter_phase("prompting", now.monotonic_s + _PLAYBACK_TIMEOUT_S, self._generate_digits())
        self.output.append(Prompt(self.digits, noisy))

    def _decide_attempt(self, now: Timestamp, verdict: Verdict) -> None:
        """Grant or deny the attempt that ended with `verdict`."""
        rounds = self.round if self.digits else 1
        if (name := verdict.speaker) is None:
            self._deny_access(verdict.reason, verdict, rounds=rounds)
            self.recent_failures.record_failure(now.monotonic_s)
            self._record_failure(now)
            if self.policy.listens_on_request and not self.digits:
                self._open_listen_window(now, self.round + 1)
        elif denial_reason := "lockdown" if self.lockdown else self._find_rule_denial(now, name):
            self._deny_access(denial_reason, verdict, rounds=rounds)
        else:
            self._grant_access(now, name, verdict.reason, verdict.score, self._build_details(rounds=rounds))

    def _record_failure(self, now: Timestamp) -> None:
        self._snapshot_time = now
        if self.throttle.record_failure(now.monotonic_s):
            self.output.append(Event("alarm", "repeated_failures"))

    def _grant_access(
        self, now: Timestamp, name: str, reason: str, score: float | None, details: dict[str, object]
    ) -> None:
        if self.policy.unlock_on:
            self.lock_state.unlock(now.monotonic_s)
            self.throttle.record_success()
            self.recent_failures.record_success()
        if self.policy.code_first:
            self.listen_until_s = -math.inf
        if self.rules.is_visitor(name):
            details = details | {"visitor": True}
        self._readmission_times_s[name] = max(
            self.lock_state.unlocked_until_s, now.monotonic_s + READMISSION_INTERVAL_S
        )
        self.output.append(
            Event("granted" if self.policy.unlock_on else "identified", reason, name, score, details)
        )

    def _build_details(self, **details: object) -> dict[str, object]:
        return details | ({"credential": self._credential} if self._credential else {})

    def _find_rule_denial(self, now: Timestamp, name: str) -> str | None:
        return self.rules.find_denial_reason(
            name, self.policy.name, now.local, clock_trusted=now.clock_trusted, expired=self._expired
        )

    def _deny_access(self, reason: str, verdict: Verdict, **details: object) -> None:
        details = self._build_details(**details)
        if self.digits:
            details["digits"] = self.digits
        if resembles := self.claim if self.policy.code_first else verdict.resembles:
            details["resembles"] = resembles
        if verdict.by_phrase:
            details["by_phrase"] = True
        if verdict.noisy:
            details["noisy"] = True
        if reason == "no_digits":
            details["advice"] = NO_DIGITS_ADVICE
        self.output.append(Event("denied", reason, verdict.speaker, verdict.score, details))

    def _enter_phase(self, phase: Phase, deadline_s: float = math.inf, digits: str = "") -> None:
        self.phase, self._phase_deadline_s, self.digits = phase, deadline_s, digits


def _convert_to_monotonic(timestamp: float, saved_at: float, now: Timestamp) -> float:
    """Convert a `timestamp` from before a restart. The downtime counts only if the clock is trusted."""
    wall_time = max(saved_at, now.local.timestamp()) if now.clock_trusted else saved_at
    return now.monotonic_s - max(0, wall_time - timestamp)
