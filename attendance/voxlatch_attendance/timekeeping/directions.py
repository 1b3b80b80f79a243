"""Infer "in" or "out" where the doors cannot tell: at an alternating door, or where two doors overhear.

The Viterbi algorithm finds the sequence of directions that needs the fewest missed events, so a complete
record alternates, whatever the length of its shifts. Typical durations only break ties, and a direction that
such a tie decided is reported as uncertain.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from voxlatch_attendance.timekeeping.site import DAY_MS, EITHER, FULL_DAY_MS, HOUR_MS, MINUTE_MS

REPEAT_MS = 5 * MINUTE_MS  # speaking again within this time is a retry, not a second entry or exit

_DIRECTIONS = ("in", "out")
_MIN_DURATION_MS = {"in": REPEAT_MS, "out": MINUTE_MS}  # of an inferred stay, and of an inferred break
# An inferred stay this close to the maximum may be a night at home.
_LONG_STAY_MARGIN_MS = 3 * HOUR_MS
_DEVIATION_MS = 4 * HOUR_MS  # the scale of `_Cost.deviation`

# Penalties are integers, so that ties are exact.
_MISSED_PENALTY = 10
_TOO_SHORT_PENALTY = 15
_LONG_STAY_PENALTY = 6  # two such stays outweigh one missed event


class Observation(NamedTuple):
    time_ms: int
    direction: str  # "in", "out" or EITHER


class Inference(NamedTuple):
    direction: str
    uncertain: bool = False


class _Cost(NamedTuple):
    penalty: int = 0
    deviation: float = 0.0  # the squared distance from typical durations

    def add(self, other: "_Cost") -> "_Cost":
        return _Cost(self.penalty + other.penalty, self.deviation + other.deviation)


type _Costs = dict[str, _Cost]  # by direction
type _Transitions = dict[str, _Costs]  # by the earlier direction, then by the later one


def infer_directions(
    observations: Sequence[Observation], start_ms: int, end_ms: int, max_stay_ms: int
) -> list[Inference]:
    """Return an inference for each of `observations`, which are all that lie from `start_ms` to `end_ms`."""
    if all(observation.direction != EITHER for observation in observations):
        return [Inference(observation.direction) for observation in observations]
    steps = _build_transitions(observations, end_ms, max_stay_ms)
    # remaining[i][d] is the minimum cost of everything after observation i, if its direction is d.
    remaining = [_get_boundary_costs(observations[-1], "in", end_ms, max_stay_ms)]
    for step in reversed(steps):
        later = remaining[-1]
        remaining.append(
            {key: min(cost.add(later[next_key]) for next_key, cost in step[key].items()) for key in step}
        )
    remaining.reverse()

    chosen = reached = _get_boundary_costs(observations[0], "out", start_ms, max_stay_ms)
    directions, uncertain = [], []
    for index, later in enumerate(remaining):
        directions.append(min(later, key=lambda key: chosen[key].add(later[key])))
        best, *others = sorted(reached[key].add(later[key]).penalty for key in later)
        uncertain.append(any(other - best < _MISSED_PENALTY for other in others))
        if index < len(steps):
            step = steps[index]
            chosen = step[directions[-1]]
            reached = {
                next_key: min(reached[key].add(step[key][next_key]) for key in step) for next_key in chosen
            }
    for index, pair in enumerate(pairwise(observations)):
        if directions[index : index + 2] == ["in", "out"] and _is_long_stay(*pair, max_stay_ms):
            uncertain[index] = True
    return list(map(Inference, directions, uncertain))


def _build_transitions(
    observations: Sequence[Observation], end_ms: int, max_stay_ms: int
) -> list[_Transitions]:
    """Return the costs from each observation to the next."""
    steps: list[_Transitions] = []
    # Until a gap shows that the person has left, the parity of the events cannot reveal a missed one.
    is_ongoing = end_ms - observations[-1].time_ms <= max_stay_ms
    for later, earlier in pairwise(reversed(observations)):
        is_ongoing &= later.time_ms - earlier.time_ms <= max_stay_ms
        step = {
            first: {
                second: _get_transition_cost(first, second, later.time_ms - earlier.time_ms, max_stay_ms)
                for second in _get_candidates(later)
            }
            for first in _get_candidates(earlier)
        }
        if is_ongoing and _is_long_stay(earlier, later, max_stay_ms):
            step["in"]["out"] = step["in"]["out"].add(_Cost(_LONG_STAY_PENALTY))
        steps.append(step)
    return steps[::-1]


def _get_transition_cost(first: str, second: str, gap_ms: int, max_stay_ms: int) -> _Cost:
    if first == second:  # events in one direction recur at about the same time of day
        offset_ms = min(gap_ms % DAY_MS, -gap_ms % DAY_MS)
        return _Cost(_MISSED_PENALTY * (gap_ms > REPEAT_MS), (offset_ms / _DEVIATION_MS) ** 2)
    if gap_ms <= _MIN_DURATION_MS[first]:
        return _Cost(_TOO_SHORT_PENALTY)
    if first == "out":
        return _Cost()
    if gap_ms > max_stay_ms:
        return _Cost(2 * _MISSED_PENALTY)
    return _Cost(0, ((gap_ms - FULL_DAY_MS) / _DEVIATION_MS) ** 2)


def _get_boundary_costs(
    observation: Observation, unpaired: str, boundary_ms: int, max_stay_ms: int
) -> _Costs:
    """Return the costs of the first or last observation, whose partner may lie beyond `boundary_ms`."""
    is_missed = abs(boundary_ms - observation.time_ms) > max_stay_ms
    missed = _Cost(_MISSED_PENALTY, 1.0) if is_missed else _Cost()
    return {key: missed if key == unpaired else _Cost() for key in _get_candidates(observation)}


def _get_candidates(observation: Observation) -> Sequence[str]:
    return _DIRECTIONS if observation.direction == EITHER else (observation.direction,)


def _is_long_stay(earlier: Observation, later: Observation, max_stay_ms: int) -> bool:
    slack_ms = max_stay_ms - (later.time_ms - earlier.time_ms)
    return earlier.direction == later.direction == EITHER and 0 <= slack_ms < _LONG_STAY_MARGIN_MS
