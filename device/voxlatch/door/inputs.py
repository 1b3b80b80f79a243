"""Debouncing of the buttons and the door contact."""

from dataclasses import dataclass
from typing import Literal

DEBOUNCE_S = 0.04

Switch = Literal["talk_button", "exit_button", "contact"]


@dataclass(frozen=True)
class Edge:
    switch: Switch
    closed: bool  # a button is pressed, or the door is closed
    time_s: float


class Debouncer:
    """Emits an edge once its level is stable for `DEBOUNCE_S`. The initial `levels` produce no edges."""

    def __init__(self, levels: dict[Switch, bool]) -> None:
        self._levels = dict(levels)
        self._latest_edges: dict[Switch, Edge] = {}

    def feed(self, edges: list[Edge], now_s: float) -> list[Edge]:
        """Consume the raw `edges`, and return the debounced edges up to `now_s`."""
        debounced_edges = []
        for edge in edges:
            debounced_edges += self._collect_stable_edges(edge.time_s)
            self._latest_edges[edge.switch] = edge
        return debounced_edges + self._collect_stable_edges(now_s)

    def _collect_stable_edges(self, now_s: float) -> list[Edge]:
        stable_edges = [edge for edge in self._latest_edges.values() if now_s - edge.time_s >= DEBOUNCE_S]
        changed_edges = [edge for edge in stable_edges if edge.closed != self._levels[edge.switch]]
        self._levels.update({edge.switch: edge.closed for edge in changed_edges})
        return sorted(changed_edges, key=lambda edge: edge.time_s)
