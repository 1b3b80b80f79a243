"""DTW, on frames and states that are single letters."""

import numpy as np
import pytest

from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.numeric.fixed_point import FIXED
from voxlatch.text.dtw import GAP, DtwAligner, align_frames, build_state_chain

STATES = "abcdefghi"


def compute_similarities(frames, arithmetic=FLOAT):
    return arithmetic.from_float(np.equal.outer(list(frames), list(STATES)))


def build_chain(text):
    return build_state_chain([np.array([STATES.index(state) for state in word]) for word in text.split()])


def align_letters(frames, *texts, arithmetic=FLOAT):
    paths = align_frames(compute_similarities(frames, arithmetic), list(map(build_chain, texts)), arithmetic)
    return ["".join("." if state == GAP else STATES[state] for state in path) for path in paths]


@pytest.mark.parametrize("arithmetic", [FLOAT, FIXED])
@pytest.mark.parametrize("frames", ["..aabbbc...dfg.", "abcdefg"])
def test_alignment_repeats_and_skips_states_and_needs_no_gaps(frames, arithmetic):
    assert align_letters(frames, "abc defg", arithmetic=arithmetic) == [frames]


def test_every_word_is_aligned_in_order_for_any_input():
    (path,) = align_letters("ddeeff..aabbcc..", "abc def")
    assert "".join(sorted(path.replace(".", ""))) == path.replace(".", "")
    assert set(path) & set("abc")
    assert set(path) & set("def")


def test_batched_chains_align_as_they_do_alone():
    texts = "abc", "abc def ghi", "def"
    assert align_letters(".abc.def.ghi.", *texts) == [
        align_letters(".abc.def.ghi.", text)[0] for text in texts
    ]


def test_chain_longer_than_the_frames_is_all_gap():
    assert align_letters("abc", "abc def ghi", "abc") == ["...", "abc"]


def test_matching_chain_has_the_highest_score():
    aligner = DtwAligner(compute_similarities(".abc.def.") - 0.3, np.float32(0.1), FLOAT)
    scores = aligner.compute_scores(
        [build_chain(text) for text in ("abc def", "abc", "abc ghi", "abc def def")]
    )
    assert scores[0] == pytest.approx(6 * 0.7)
    assert scores[0] > scores[1:].max() + 0.5
