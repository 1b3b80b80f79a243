import numpy as np
import pytest

from tests.harnesses.synthetic_voices import synthesize_sentence
from tests.harnesses.trainer import MEMBERS, run_voxlatch, run_voxlatch_json
from voxlatch.errors import VoxlatchError
from voxlatch.features.framing import FrameAnalyzer
from voxlatch.numeric.arithmetic import FLOAT
from voxlatch.numeric.fixed_point import FIXED
from voxlatch.recognition.recognizer import Recognizer
from voxlatch_trainer.shipped import DOOR_RECIPES, load_shipped_background
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio, find_speech_segments
from voxlatch_trainer.training.train_speaker_gmm import SpeakerGmmEnroller, fit_speaker_gmm_background


def enroll_roster(corpus, directory, names, recipe):
    (directory / "people").mkdir()
    for name in names:
        (directory / "people" / name).symlink_to(corpus / "door/enroll" / name)
    run_voxlatch(
        "enroll", "--from", directory / "people", "--roster", directory / "roster", "--recipe", recipe
    )
    return directory / "roster"


@pytest.mark.parametrize("recipe", DOOR_RECIPES[1:])
@pytest.mark.parametrize(
    ("names", "stride"), [(MEMBERS[:3], 3), pytest.param(MEMBERS, 1, marks=pytest.mark.release)]
)
def test_targets_rank_first_and_impostors_and_noise_are_rejected(corpus, tmp_path, recipe, names, stride):
    roster = enroll_roster(corpus, tmp_path, names, recipe)
    clips = sorted((corpus / "door/same").glob("*/*"))
    targets = [clip for clip in clips if clip.parent.name in names]
    others = [clip for clip in clips if clip not in targets][:: 5 * stride]
    others += sorted((corpus / "noise").iterdir())[:: 10 * stride]
    lines = run_voxlatch_json("identify", *targets, *others, "--roster", roster, "--all-scores")
    for clip, line in zip(targets, lines, strict=False):
        assert max(line["scores"], key=line["scores"].get) == clip.parent.name
        assert line["speaker"] in (clip.parent.name, None)
    assert any(line["accepted"] for line in lines)  # these recipes reject most attempts
    assert not any(line["accepted"] for line in lines[len(targets) :])


@pytest.mark.parametrize("recipe", DOOR_RECIPES[1:])
def test_fixed_arithmetic_is_an_error(recipe):
    with pytest.raises(VoxlatchError, match="fixed arithmetic needs a roster of the recipe gmm"):
        Recognizer(load_shipped_background(recipe), arithmetic=FIXED)


def synthesize_speech(speaker, rng):
    return np.concatenate([synthesize_sentence(speaker, rng) for _ in range(4)])


@pytest.mark.release
@pytest.mark.parametrize("recipe", DOOR_RECIPES[1:])
def test_target_llr_is_positive_and_impostor_llr_is_negative(recipe):
    rng, analyzer = np.random.default_rng(0), FrameAnalyzer()
    background = fit_speaker_gmm_background(
        recipe, [synthesize_speech(speaker, rng) for speaker in (0, 2, 4)], rng
    )
    scorer = background.build_scorer(FLOAT).with_speakers(
        [SpeakerGmmEnroller(background)(EnrollmentAudio(synthesize_speech(1, rng), analyzer))]
    )
    target, impostor = find_speech_segments([synthesize_speech(1, rng), synthesize_speech(4, rng)], analyzer)
    assert (
        scorer.compute_scores(scorer.compute_statistics(target))
        > 0
        > scorer.compute_scores(scorer.compute_statistics(impostor))
    )


@pytest.mark.release
def test_scores_stay_between_the_frame_llr_floor_and_ceiling():
    rng, analyzer = np.random.default_rng(0), FrameAnalyzer()
    background = fit_speaker_gmm_background("fused", [synthesize_speech(0, rng)], rng)
    enrollment = EnrollmentAudio(synthesize_speech(5, rng), analyzer)
    scorer = background.build_scorer(FLOAT).with_speakers([SpeakerGmmEnroller(background)(enrollment)])
    assert 3.5 < scorer.compute_scores(scorer.compute_statistics(enrollment.clean[0])) < 4.01
    assert (
        -1.01
        < scorer.compute_scores(
            scorer.compute_statistics(find_speech_segments([synthesize_speech(0, rng)], analyzer)[0])
        )
        < -0.5
    )


def test_background_without_speech_is_an_error():
    with pytest.raises(VoxlatchError, match="hold no speech"):
        fit_speaker_gmm_background("fused", [np.zeros(48000, np.float32)], np.random.default_rng(0))
