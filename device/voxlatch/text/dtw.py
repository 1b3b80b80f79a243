"""Dynamic time warping (DTW) of frames to chains of states, many chains at once."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from voxlatch.numeric.arithmetic import Arithmetic, Array

Indices = NDArray[np.intp]

GAP = -1  # the garbage state around words, for silence, noise or a filler
_GAP_SIMILARITY, _SKIP_COST = 0.33, 0.15
# Aligning a phonetic vector x with a state y gains x . y - _STATE_PENALTY |y|^2. With 0.5, that is a
# Gaussian log-likelihood ratio against silence. It is lower because noise shortens x.
_STATE_PENALTY, _PHONETIC_SKIP_COST = 0.15, 0.01
_UNREACHABLE = -1e4


def build_state_chain(words: Sequence[Indices]) -> Indices:
    """Concatenate the state indices of `words`, with a GAP before, between and after them."""
    return np.concatenate([[GAP], *(part for word in words for part in (word, [GAP]))])


def align_frames(similarities: Array, chains: Sequence[Indices], arithmetic: Arithmetic) -> Indices:
    """Map `similarities` (frames, states) to each frame's state in each chain (chains, frames)."""
    return build_aligner(similarities.copy(), arithmetic).find_best_paths(chains)


def build_aligner(similarities: Array, arithmetic: Arithmetic) -> "DtwAligner":
    """Return the aligner of `align_frames`. It overwrites `similarities`, which saves a copy."""
    gap, skip_cost = arithmetic.from_float([_GAP_SIMILARITY, _SKIP_COST])
    similarities -= gap
    return DtwAligner(similarities, skip_cost, arithmetic)


def align_phonetic_vectors(
    frames: Array, states: Array, spans: Sequence[Indices], arithmetic: Arithmetic
) -> tuple[Indices, Array, Array]:
    """Align `frames` with each word, whose rows of `states` are in `spans`.

    Return each frame's state and their dot product, both (words, frames), and the states' squared norms.
    """
    penalty, skip_cost = arithmetic.from_float([_STATE_PENALTY, _PHONETIC_SKIP_COST])
    products, energies = arithmetic.dot(frames, states.T), arithmetic.mul(states, states).sum(axis=1)
    aligner = DtwAligner(products - arithmetic.mul(energies, penalty), skip_cost, arithmetic)
    paths = aligner.find_best_paths([build_state_chain([span]) for span in spans])
    return paths, products[np.arange(len(frames)), paths], energies


class DtwAligner:
    def __init__(self, gains: Array, skip_cost: Array, arithmetic: Arithmetic) -> None:
        """`gains` (frames, states) are similarities less that of a gap. A skip costs `skip_cost`."""
        self._skip_cost, self._unreachable = skip_cost, arithmetic.from_float(_UNREACHABLE)
        self._gains = np.hstack([gains, np.zeros((len(gains), 1), gains.dtype)])

    def compute_scores(self, chains: Sequence[Indices]) -> Array:
        """Return the total gain of the best path through each of `chains`, with shape (chains,)."""
        states, is_final = _pad_chains(chains)
        *_, totals = self._accumulate_gains(states, buffer_size=2)
        return np.asarray(np.where(is_final, totals[2:], self._unreachable).max(axis=0))

    def find_best_paths(self, chains: Sequence[Indices]) -> Indices:
        """Return each frame's state (chains, frames). A chain that is too long for the frames is all GAP."""
        states, is_final = _pad_chains(chains)
        *totals, last = self._accumulate_gains(states, buffer_size=len(self._gains) + 1)
        last, chain_indices = np.where(is_final, last[2:], self._unreachable), np.arange(len(chains))
        cell = last.argmax(axis=0) * len(chains) + chain_indices
        sources, costs = len(chains) * np.array([[2], [1], [0]]), np.array([[0], [0], [self._skip_cost]])
        cells = np.empty((len(totals), len(chains)), np.intp)
        for frame in range(len(totals) - 1, -1, -1):
            cells[frame] = cell
            cell = cell - len(chains) * (totals[frame].take(cell + sources) - costs).argmax(axis=0)
        return np.where(2 * last.max(axis=0) > self._unreachable, states.take(cells, mode="clip"), GAP).T

    def _accumulate_gains(self, states: Indices, buffer_size: int) -> Iterator[Array]:
        """Yield the best accumulated gains (2 + positions, chains) before each frame and after the last.

        The arrays are views of a ring buffer with `buffer_size` entries.
        """
        totals = np.full((buffer_size, 2 + len(states), states.shape[1]), self._unreachable)
        totals[0, 2] = 0
        yield totals[0]
        for frame, gains in enumerate(self._gains):
            previous, current = totals[frame % buffer_size], totals[(frame + 1) % buffer_size]
            best = current[2:]
            np.maximum(previous[2:], previous[1:-1], out=best)
            np.maximum(best, previous[:-2] - self._skip_cost, out=best)
            best += gains.take(states)
            yield current


def _pad_chains(chains: Sequence[Indices]) -> tuple[Indices, NDArray[np.bool_]]:
    """Return the padded states and a mask of where a path may end, both with shape (positions, chains)."""
    lengths = np.array([len(chain) for chain in chains])
    states = np.full((lengths.max(), len(chains)), GAP)
    for index, chain in enumerate(chains):
        states[: len(chain), index] = chain
    return states, np.arange(len(states))[:, None] >= lengths - 2
