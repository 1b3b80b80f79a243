"""Deduplicating presence events: one utterance is one entry or exit, however many doors recorded it."""

from collections.abc import Iterable
from typing import NamedTuple

from voxlatch_attendance.timekeeping.directions import Observation, infer_directions
from voxlatch_attendance.timekeeping.site import EITHER

# Doors decide on one utterance at different times, and a challenge adds delay.
DUPLICATE_WINDOW_MS = 15_000


class PresenceEvent(NamedTuple):
    time_ms: int
    direction: str | None = None  # "in", "out", or EITHER at an alternating door
    door: str | None = None  # None for a correction
    clock_trusted: bool = True
    ignored: bool = False
    uncertain: bool = False  # the direction was inferred, and the opposite one is plausible too
    visitor: bool = False  # it shows who is on site, and counts toward no hours


class PresenceHistory(NamedTuple):
    """All of one person's `events` from `start_ms` to `end_ms`, in chronological order."""

    events: list[PresenceEvent]
    start_ms: int
    end_ms: int
    now_ms: int

    @property
    def is_ambiguous(self) -> bool:
        """Whether some direction must be inferred."""
        return any(combine_directions(group) == EITHER for group in _group_utterances(self.events))


def resolve_entries_and_exits(history: PresenceHistory, max_stay_ms: int) -> list[PresenceEvent]:
    """Return the events of `history` with EITHER resolved, without those of a door that only overheard."""
    utterances = [(group, combine_directions(group)) for group in _group_utterances(history.events)]
    observations = [Observation(group[0].time_ms, direction) for group, direction in utterances if direction]
    end_ms = min(history.end_ms, history.now_ms)
    inferences = iter(infer_directions(observations, history.start_ms, end_ms, max_stay_ms))
    resolved_events: list[PresenceEvent] = []
    for group, observed_direction in utterances:
        direction, uncertain = next(inferences) if observed_direction else (None, False)
        if observed_direction == EITHER:
            resolved_events += (
                event._replace(direction=direction, uncertain=uncertain)
                for event in group
                if event.direction in (direction, EITHER)
            )
        else:
            resolved_events += (event for event in group if event.direction == direction)
    return resolved_events


def combine_directions(utterance: list[PresenceEvent]) -> str | None:
    """Return the direction on which the doors of `utterance` agree, EITHER, or None if they have none."""
    if len(utterance) == 1:
        return utterance[0].direction
    directions = {event.direction for event in utterance} - {None}
    if len(fixed_directions := directions - {EITHER}) == 1:
        return fixed_directions.pop()
    return EITHER if directions else None


def _group_utterances(events: Iterable[PresenceEvent]) -> list[list[PresenceEvent]]:
    utterances: list[list[PresenceEvent]] = []
    group: list[PresenceEvent] = []
    for event in events:
        if event.door is None:
            utterances.append([event])
        elif group and event.time_ms - group[0].time_ms <= DUPLICATE_WINDOW_MS:
            group.append(event)
        else:
            utterances.append(group := [event])
    return utterances
