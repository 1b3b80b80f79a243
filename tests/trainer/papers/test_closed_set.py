import json

import numpy as np
import pytest
from scipy.io import wavfile

from tests.harnesses.synthetic_voices import synthesize_sentence
from tests.harnesses.trainer import run_voxlatch, run_voxlatch_json
from voxlatch.audio.pcm import encode_pcm
from voxlatch.errors import VoxlatchError
from voxlatch_trainer.papers.closed_set import ClosedSetResult, fuse_scores
from voxlatch_trainer.papers.recipes import RECIPES
from voxlatch_trainer.papers.speakers import Speaker, read_speakers
from voxlatch_trainer.papers.systems import evaluate_door_recipe, evaluate_paper_recipe
from voxlatch_trainer.papers.tables import add_white_noise
from voxlatch_trainer.papers.ubm import evaluate_gmm_ubm


def write_speakers(directory, speaker_count=3, recording_count=5):
    rng = np.random.default_rng(0)
    for speaker in range(speaker_count):
        (directory / f"voice{speaker}").mkdir()
        for index in range(recording_count):
            wavfile.write(directory / f"voice{speaker}/{index}.wav", 16000, synthesize_sentence(speaker, rng))
    return directory


def write_sphere(path, samples):
    fields = {"channel_count": 1, "sample_count": len(samples), "sample_rate": 16000, "sample_n_bytes": 2}
    lines = [f"{name} -i {value}" for name, value in fields.items()]
    header = "\n".join(["NIST_1A", "   1024", *lines, "sample_byte_format -s2 01", "end_head", ""])
    path.write_bytes(header.ljust(1024).encode() + encode_pcm(samples))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_speakers(tmp_path_factory.mktemp("speakers"))


@pytest.fixture(scope="module")
def real_speakers(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("people")
    for speaker_path in sorted((corpus / "sentences").iterdir())[::21]:
        (directory / speaker_path.name).symlink_to(speaker_path)
    return read_speakers(directory)


@pytest.mark.parametrize("name", RECIPES)
def test_each_paper_recipe_identifies_real_speakers(real_speakers, name):
    result = evaluate_paper_recipe(real_speakers, RECIPES[name])
    assert result.scores.shape == (48, 12)
    assert result.accuracy > 90


@pytest.mark.parametrize("system", [evaluate_door_recipe, evaluate_gmm_ubm])
def test_systems_with_a_background_identify_real_speakers(real_speakers, system):
    assert system(real_speakers[::2]).accuracy > 90


def test_fused_scores_are_the_weighted_sum_and_added_ones_are_not(directory):
    speakers = read_speakers(directory)
    mfcc, dmfcc, fused, added = (
        evaluate_paper_recipe(speakers, RECIPES[name]) for name in ("mfcc", "dmfcc", "fused", "added")
    )
    np.testing.assert_allclose(fused.scores, 0.77 * mfcc.scores + 0.23 * dmfcc.scores, rtol=1e-5)
    assert not np.allclose(added.scores, fuse_scores([mfcc, dmfcc], [1, 1]).scores, rtol=0.1)


def test_test_recordings_do_not_affect_training(directory):
    speakers = read_speakers(directory)
    swapped = [
        Speaker(speaker.name, speaker.training + other.tests, speaker.training_count)
        for speaker, other in zip(speakers, speakers[1:] + speakers[:1], strict=True)
    ]
    before, after = (evaluate_paper_recipe(group, RECIPES["mfcc"]) for group in (speakers, swapped))
    assert (before.accuracy, after.accuracy) == (100, 0)
    np.testing.assert_allclose(np.roll(after.scores, 2, axis=0), before.scores, rtol=1e-5)


def test_tie_or_nan_score_is_a_miss():
    scores = np.array([[1, 0], [1, 1], [np.nan, 0], [0, 1]])
    assert ClosedSetResult(("a", "b"), np.zeros(4, int), scores).is_correct.tolist() == [
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize("subdirectory", ["", "TRAIN", "TRAIN/DR1"])
def test_timit_is_read_with_each_sentence_once(tmp_path, subdirectory):
    rng, speaker_paths = np.random.default_rng(0), ["TEST/DR2/MABC0", "TRAIN/DR1/FABC0", "TRAIN/DR1/MXYZ1"]
    (tmp_path / "DOC").mkdir()
    for speaker, speaker_path in enumerate(speaker_paths):
        (tmp_path / speaker_path).mkdir(parents=True)
        for name in ("SA1", "SA2", "SI100", "SX10", "SX11"):
            write_sphere(
                tmp_path / speaker_path / f"{name}.WAV", samples := synthesize_sentence(speaker, rng)
            )
            (tmp_path / speaker_path / f"{name}.PHN").write_text("0 1600 h#\n")
        wavfile.write(tmp_path / speaker_path / "SA1.WAV.wav", 16000, samples)
    speakers = read_speakers(tmp_path / subdirectory)
    assert [speaker.name for speaker in speakers] == [
        speaker_path[-5:] for speaker_path in speaker_paths if speaker_path.startswith(subdirectory)
    ]
    assert {(len(speaker.training), len(speaker.tests)) for speaker in speakers} == {(3, 2)}
    # Compare differences, since reading removes the vowels' DC offset.
    np.testing.assert_allclose(np.diff(speakers[-1].tests[-1]), np.diff(samples), atol=1e-4)


def test_silent_training_audio_is_an_error_and_a_silent_test_is_a_miss(directory):
    first, second, _ = read_speakers(directory)
    silence = np.zeros(16000, np.float32)
    with pytest.raises(VoxlatchError, match="mute has under"):
        evaluate_paper_recipe([first, Speaker("mute", [silence] * 2, 1)], RECIPES["mfcc"])
    quiet = [
        Speaker(speaker.name, [*speaker.training, silence], speaker.training_count)
        for speaker in (first, second)
    ]
    result = evaluate_paper_recipe(quiet, RECIPES["pca-ggmm"])
    assert np.isfinite(result.scores).all()
    assert result.accuracy == 50


@pytest.mark.parametrize(
    ("speaker_count", "recording_count", "expected_error"),
    [
        (0, 0, "no subdirectories"),
        (1, 2, "one speaker"),
        (2, 1, "at least 2 recordings"),
        (2, 0, "no recordings"),
    ],
)
def test_invalid_speaker_directory_raises_a_specific_error(
    tmp_path, speaker_count, recording_count, expected_error
):
    with pytest.raises(VoxlatchError, match=expected_error):
        read_speakers(write_speakers(tmp_path, speaker_count, recording_count))


@pytest.mark.parametrize("snr_db", [0, 30])
def test_white_noise_has_the_stated_level(snr_db):
    rng = np.random.default_rng(0)
    samples = synthesize_sentence(0, rng)
    noise = add_white_noise(Speaker("", [samples], 0), snr_db, rng).recordings[0] - samples
    assert 10 * np.log10(samples.var() / noise.var()) == pytest.approx(snr_db, abs=0.2)


def test_command_prints_accuracy_in_percent(directory):
    options = "--recipe fused --weight 0.5 --frame 1024 --components 4 --covariance isotropic --train 2"
    (line,) = run_voxlatch_json(
        "evaluate", "closed-set", directory, *options.split(), "--reading", "harmonics"
    )
    assert line == {"recipe": "fused", "accuracy": 100, "correct": 9, "tests": 9, "speakers": 3}


@pytest.mark.parametrize("options", ["mfcc --weight 0.5", "mfcc --reading harmonics", "gmm --frame 256"])
def test_option_that_the_recipe_ignores_is_an_error(directory, options):
    result = run_voxlatch(
        "evaluate", "closed-set", directory, "--recipe", *options.split(), expected_status=1
    )
    assert len(result.stderr.splitlines()) == 1


def test_one_command_rebuilds_every_table(directory):
    result = run_voxlatch("evaluate", "papers", directory, "--json")
    tables = {table["title"].split(":")[0]: table["rows"] for table in json.loads(result.stdout)["tables"]}
    assert list(tables)[:8] == [f"Table {number}" for number in range(1, 9)]
    assert tables["Table 7"]["256, diagonal"] == [100, 100, 100]
    assert tables["The weight of the MFCC"]["1.00"] == [row[1] for row in tables["Table 6"].values()]
    quiet, noisy, *_ = tables["The second paper"]["pca-ggmm"]
    assert quiet == 100 > noisy
    assert result.stderr.splitlines()[-1].startswith("[14/14]")
