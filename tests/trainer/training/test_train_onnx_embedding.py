"""`voxlatch init` and `background --embedder`, with a network that is too small to be accurate."""

import re
import shutil
from datetime import UTC, datetime
from itertools import islice

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from tests.harnesses.daemon import DaemonHarness, make_silence, summarize_events
from tests.harnesses.onnx_network import write_tiny_network
from tests.harnesses.recordings import write_audio_file
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from tests.harnesses.sshd import Sshd
from tests.harnesses.trainer import run_voxlatch
from voxlatch import Roster, VoxlatchError
from voxlatch.audio.samples import RATE_HZ
from voxlatch.models.onnx_embedding import OnnxEmbedder
from voxlatch.recognition.streaming import Listener
from voxlatch.roster.manifest import read_manifest
from voxlatch.roster.model_store import read_background
from voxlatch_trainer.cli import app
from voxlatch_trainer.data import downloads
from voxlatch_trainer.data.corpus import MIN_CALIBRATION_SPEAKERS, read_joined_audio

pytestmark = pytest.mark.timeout(600)  # the first test also waits for the fixtures


@pytest.fixture(scope="module")
def calibrated(phrase_roster, corpus, tmp_path_factory):
    """A roster of one speaker with a network that was calibrated on free speech, and the command's stderr."""
    directory = tmp_path_factory.mktemp("network")
    model = write_tiny_network(directory / "tiny.onnx")
    roster, others = shutil.copytree(phrase_roster, directory / "roster"), directory / "others"
    for name in PHRASE_SPEAKERS[1:]:
        run_voxlatch("forget", name, "--roster", roster)
    speakers = (read_joined_audio([path]) for path in sorted(corpus.glob("background/libri-*")))
    long_enough = (samples for samples in speakers if len(samples) >= 11 * RATE_HZ)
    for index, samples in enumerate(islice(long_enough, MIN_CALIBRATION_SPEAKERS)):
        write_audio_file(others / str(index) / "speech.wav", samples[: 11 * RATE_HZ])
    (others / "0/0.wav").write_text("<html>Not found</html>")
    result = run_voxlatch("background", others, "--embedder", model, "--roster", roster)
    model.unlink()
    return roster, result.stderr


@pytest.fixture
def roster(calibrated):
    return calibrated[0]


def test_the_command_names_its_steps_and_skips_an_unreadable_file(calibrated):
    assert all(text in calibrated[1] for text in ("0.wav", "Quantizing", "'phrase'", "Rebuilding"))


def test_the_network_is_quantized_and_scores_every_text_type(roster):
    background = read_background(roster, read_manifest(roster))
    graph = onnx.load_from_string(background.embedder.content).graph
    assert onnx.TensorProto.INT8 in {tensor.data_type for tensor in graph.initializer}
    for speaker in Roster.open(roster).recognizer.speakers.values():
        assert [speaker[text].embedding.shape for text in ("free", "phrase", "digits")] == [(64,)] * 3


def test_the_network_runs_once_on_speech_and_never_on_silence(roster, speech, monkeypatch):
    listener, samples = Listener(Roster.open(roster).recognizer), speech("2035")
    durations_s, embed = [], OnnxEmbedder.embed_samples
    monkeypatch.setattr(
        OnnxEmbedder,
        "embed_samples",
        lambda embedder, chunk: durations_s.append(len(chunk) / RATE_HZ) or embed(embedder, chunk),
    )
    listener.feed(make_silence(10))
    assert not durations_s
    assert [verdict.accepted for verdict in listener.feed(samples) + listener.finish()] == [False]
    assert 0.7 < sum(durations_s) / (len(samples) / RATE_HZ) < 1.05


def test_adaptation_moves_the_embedding_toward_the_attempt(roster, corpus, tmp_path):
    door, name = Roster.open(roster, state=tmp_path), PHRASE_SPEAKERS[0]
    enrolled = door.recognizer.speakers[name]["digits"].embedding.dequantize()
    answer = PhraseSpeaker(corpus, name).speak_digits("4071")
    assert door.learn(door.visit().answer(answer, "4071"), datetime.now(UTC), name)
    adapted = door.recognizer.speakers[name]["digits"].embedding.dequantize()
    attempt = door.recognizer.embedder.embed_samples(answer)
    assert attempt @ adapted > attempt @ enrolled
    assert np.linalg.norm(adapted) == pytest.approx(1, rel=1e-3)


def test_a_door_runs_the_network_and_times_it(roster, speech, tmp_path):
    door = DaemonHarness(tmp_path, roster)
    assert summarize_events(door.run_with_audio(speech("2035"))) == [("denied", "no_phrase", None)]
    assert "the speaker embedding on 3 s of speech takes" in door.run_command("check").stdout
    with pytest.raises(VoxlatchError, match="float"):
        Roster.open(roster, arithmetic="fixed")


def test_push_to_a_door_without_onnxruntime_fails_and_keeps_its_roster(roster, phrase_roster, tmp_path):
    door = DaemonHarness(tmp_path, phrase_roster)
    manifest = (door.roster / "roster.json").read_bytes()
    with Sshd(tmp_path) as sshd:
        (sshd.directory / "onnxruntime.py").write_text("raise ModuleNotFoundError")
        options = "--roster", roster, "--config", door.config, "--ssh-config", sshd.config
        result = run_voxlatch("push", "door", *options, expected_status=1)
    assert re.search(r"door\b.*onnxruntime.*install\.sh --neural", result.stdout + result.stderr)
    assert (door.roster / "roster.json").read_bytes() == manifest


@pytest.mark.parametrize("option", [("--cohort", "others"), ("--recipe", "fused")])
def test_gmm_options_with_an_embedder_are_an_error(tmp_path, option):
    result = run_voxlatch(
        "background", "--embedder", "campplus", *option, "--roster", tmp_path, expected_status=1
    )
    assert "not used beside --embedder" in result.stderr


def test_init_offline_makes_an_empty_roster_once(tmp_path):
    run_voxlatch("init", "--offline", "--roster", tmp_path / "roster")
    assert Roster.open(tmp_path / "roster").names == []
    assert (
        "is a roster already"
        in run_voxlatch("init", "--roster", tmp_path / "roster", expected_status=1).stderr
    )


def test_init_reports_a_failed_download_and_suggests_offline(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    error = CliRunner().invoke(app, ["init", "--roster", str(tmp_path / "roster")]).exception
    assert re.search("(Hugging Face hub|Python 3.14).*--offline", str(error))
    assert not (tmp_path / "roster").exists()


@pytest.mark.release
@pytest.mark.timeout(900)
def test_init_calibrates_on_digits_with_their_templates(corpus, tmp_path, monkeypatch):
    for speaker in sorted(corpus.glob("digits/mn-*"))[:20]:
        shutil.copytree(speaker, tmp_path / "speech" / speaker.name)
    monkeypatch.setattr(downloads, "fetch_network", lambda _: write_tiny_network(tmp_path / "tiny.onnx"))
    monkeypatch.setattr(downloads, "fetch_calibration_speech", lambda: tmp_path / "speech")
    CliRunner().invoke(app, ["init", "--roster", str(tmp_path / "roster")], catch_exceptions=False)
    member = PhraseSpeaker(corpus, "mn-60")
    member.enroll("Ada", tmp_path / "roster", tmp_path)
    door = Roster.open(tmp_path / "roster")
    assert door.visit().answer(member.speak_digits("4071"), "4071").speaker == "Ada"
    assert not door.visit().answer(PhraseSpeaker(corpus, "mn-57").speak_digits("4071"), "4071").accepted
