"""Tracking which of a door's events are missing, by their sequence numbers."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

SeqRange = tuple[int, int]  # the first and the last `seq`, both included


@dataclass
class JournalProgress:
    """The progress of one epoch of a door's journal. The fields are columns of `journals`.

    `received` is kept after an erasure, so erased events are not requested again.
    """

    door: str
    epoch: str
    first_seq: int = 1  # the oldest that the door still holds
    last_seq: int = 0  # the newest that is known to exist
    received: list[SeqRange] = field(default_factory=list)

    def has_received(self, seq: int) -> bool:
        index = bisect_right(self.received, seq, key=lambda seq_range: seq_range[0])
        return index > 0 and seq <= self.received[index - 1][1]

    def mark_received(self, seq: int) -> None:
        if self.has_received(seq):
            return
        start = stop = bisect_right(self.received, seq, key=lambda seq_range: seq_range[0])
        first_seq = last_seq = seq
        if start > 0 and self.received[start - 1][1] == seq - 1:
            start -= 1
            first_seq = self.received[start][0]
        if stop < len(self.received) and self.received[stop][0] == seq + 1:
            last_seq = self.received[stop][1]
            stop += 1
        self.received[start:stop] = [(first_seq, last_seq)]
        self.last_seq = max(self.last_seq, seq)

    def find_missing_ranges(self, start_seq: int = 1) -> list[SeqRange]:
        gaps = []
        for first_seq, last_seq in [*self.received, (self.last_seq + 1, self.last_seq)]:
            if start_seq < (end_seq := min(first_seq, self.last_seq + 1)):
                gaps.append((start_seq, end_seq - 1))
            start_seq = max(start_seq, last_seq + 1)
        return gaps

    def find_fetchable_ranges(self) -> list[SeqRange]:
        return self.find_missing_ranges(max(self.first_seq, 1))


def count_events(seq_ranges: Iterable[SeqRange]) -> int:
    return sum(last_seq - first_seq + 1 for first_seq, last_seq in seq_ranges)
