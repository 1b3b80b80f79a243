"""The door protocol. The bounds allow for a retrained model, and fail one that is clearly worse."""

import numpy as np
import pytest
from scipy.stats import binom

from tests.harnesses.browser import launch_chromium
from tests.harnesses.recordings import write_audio_file
from tests.harnesses.trainer import MEMBERS, run_voxlatch_json
from voxlatch import Roster, read_audio
from voxlatch.audio.samples import RATE_HZ
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.data.corpus import read_joined_audio
from voxlatch_trainer.enrollment.enroll import build_live_source
from voxlatch_trainer.evaluation.door_protocol import (
    enroll_temporary_roster,
    iterate_conditions,
    list_enrollment_sources,
    score_attempts,
)
from voxlatch_trainer.evaluation.trials import run_free_trials

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def door_recognizer(corpus):
    return enroll_temporary_roster(list_enrollment_sources(corpus / "door")).recognizer


@pytest.fixture(scope="module")
def attempts(corpus):
    return dict(iterate_conditions(corpus / "door"))


def assert_false_accept_rate(door_recognizer, trials, size):
    """Allow for sampling error: in 520 attempts, a true 0.1% gives two accepts one time in ten."""
    for stated_rate, max_rate in [(0.01, 0.015), (0.001, 0.003)]:
        is_accepted = trials.decide_impostors(door_recognizer.calibrations["free"], size, stated_rate)
        assert is_accepted.sum() <= max(
            max_rate * is_accepted.size, binom.ppf(0.95, is_accepted.size, stated_rate)
        )


@pytest.mark.release
@pytest.mark.parametrize(("condition", "max_rate"), [("same", 0.07), ("quiet", 0.29), ("noisy_long", 0.61)])
def test_miss_rate_at_one_percent_false_accepts_is_bounded(door_recognizer, attempts, condition, max_rate):
    assert score_attempts(attempts[condition], door_recognizer).compute_miss_rate(0.01) <= max_rate


@pytest.mark.release
def test_false_accept_rate_holds_and_targets_are_accepted(door_recognizer, attempts):
    trials = run_free_trials(door_recognizer, attempts["quiet_long"])
    for size in (1, 5, 41):
        assert_false_accept_rate(door_recognizer, trials, size)
    # The threshold is reachable.
    assert trials.decide_impostors(door_recognizer.calibrations["free"], 1, 0.1).any()
    assert trials.decide_members(door_recognizer.calibrations["free"], 41, 0.001)[0].mean() > 0.1


@pytest.mark.release
def test_false_accept_rate_holds_on_a_shared_microphone(corpus, attempts):
    rng = np.random.default_rng(99)
    condition = Augmenter().sample_microphone(rng)

    def build_source(directory):
        samples = condition.apply(read_joined_audio([directory]), rng)
        return directory.name, build_live_source(samples, [], [])

    door_recognizer = enroll_temporary_roster(
        [build_source(directory) for directory in sorted((corpus / "door/enroll").iterdir())[::2]]
    ).recognizer
    trials = run_free_trials(
        door_recognizer, [(name, condition.apply(samples, rng)) for name, samples in attempts["quiet_long"]]
    )
    for size in (1, 5, 21):
        assert_false_accept_rate(door_recognizer, trials, size)


def test_trial_decisions_match_the_streaming_decisions(corpus, recognizer):
    paths = [path for name in (*MEMBERS, "2035") for path in sorted(corpus.glob(f"door/[sq]*/{name}/*"))[::4]]
    clips = [(path.parent.name, read_audio(path)) for path in paths]
    rosters = np.tile(np.arange(len(MEMBERS)), (len(clips), 1))
    indices, _ = run_free_trials(recognizer, clips).find_accepted(
        recognizer.calibrations["free"], rosters, 0.001
    )
    expected = [Roster(None, recognizer).identify(samples).speaker for _, samples in clips]
    assert [[*recognizer.names, None][index] for index in indices] == expected
    assert None in expected
    assert len(set(expected)) > 3


def test_html_report_is_self_contained_and_escapes_names(corpus, tmp_path):
    for name, speaker in {"<b>$x$": "1630", "Zoë": "1650", "Grace": "1701"}.items():
        (tmp_path / "door/enroll" / name).mkdir(parents=True)
        (tmp_path / "door/quiet" / name).mkdir(parents=True)
        enrollment = read_joined_audio([corpus / "door/enroll" / speaker])[: 12 * RATE_HZ]
        write_audio_file(tmp_path / "door/enroll" / name / "speech.wav", enrollment)
        paths = sorted((corpus / "door/quiet" / speaker).iterdir())
        for path in (*paths[:2], *paths[-2:]):  # one pair each from the first and the last session
            (tmp_path / "door/quiet" / name / path.name).symlink_to(path)
    (summary,) = run_voxlatch_json(
        "evaluate", "door", tmp_path / "door", "--report", tmp_path / "report.html"
    )
    assert {name: metrics["clips"] for name, metrics in summary["conditions"].items()} == {
        "quiet": 12,
        "quiet_long": 6,
    }
    with launch_chromium() as browser:
        page = browser.new_page(offline=True)
        page.set_content((tmp_path / "report.html").read_text())
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        assert "<b>$x$" in page.inner_text("body")
