"""Downloads from a local HTTP server that replaces GitHub and the Hugging Face hub."""

import hashlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
from huggingface_hub import constants

from tests.harnesses.http_server import run_http_server
from voxlatch.errors import VoxlatchError
from voxlatch_trainer.data import downloads
from voxlatch_trainer.data.downloads import NETWORKS, fetch_calibration_speech, fetch_network
from voxlatch_trainer.data.utterances import read_word_utterances
from voxlatch_trainer.enrollment.recordings import encode_wav

CAMPPLUS = NETWORKS["campplus"]
RECORDING = encode_wav(np.hanning(800).astype(np.float32))


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if (content := self.server.files.get(self.path)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", CAMPPLUS.revision)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with run_http_server(Handler) as server:
        server.files, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        yield server


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot download .*404"),
        (RECORDING[:-9], "not a complete WAV"),
        (b"<html>", "not a complete WAV"),
    ],
    ids=["missing", "truncated", "html"],
)
def test_failed_speech_download_raises_an_error_and_resumes(server, tmp_path, monkeypatch, content, message):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(downloads, "AUDIOMNIST_URL", server.url)
    monkeypatch.setattr(downloads, "AUDIOMNIST_SPEAKERS", ("01",))
    server.files = {f"/01/{digit}_01_{index}.wav": RECORDING for digit in range(10) for index in range(4)}
    server.files["/01/9_01_3.wav"] = content
    with pytest.raises(VoxlatchError, match=message):
        fetch_calibration_speech()
    server.files = {"/01/9_01_3.wav": RECORDING}
    (speaker_directory,) = tmp_path.glob("voxlatch/*/01")
    (speaker_directory / "tmp1234").write_bytes(RECORDING[:9])  # as a killed process leaves it
    assert fetch_calibration_speech() == speaker_directory.parent
    assert list(map(len, read_word_utterances(speaker_directory).values())) == [4] * 10
    assert len(list(speaker_directory.iterdir())) == 40


def test_the_calibration_speakers_are_those_of_the_corpus(corpus):
    assert {f"mn-{name}" for name in downloads.AUDIOMNIST_SPEAKERS} == {
        path.name for path in corpus.glob("digits/mn-*")
    }


def test_campplus_needs_its_pinned_revision_and_checksum(server, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)  # overflows unless it is capped
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    pinned = replace(CAMPPLUS, sha256=hashlib.sha256(b"the network").hexdigest())
    monkeypatch.setitem(NETWORKS, "campplus", pinned)
    path = f"/{pinned.repository}/resolve/{pinned.revision}/{pinned.name}"
    server.files[path] = b"another network"
    with pytest.raises(VoxlatchError, match="wrong checksum"):
        fetch_network("campplus")
    server.files[path] = b"the network"
    assert fetch_network("campplus").read_bytes() == b"the network"
    server.files.clear()
    assert fetch_network("campplus").read_bytes() == b"the network"
    with pytest.raises(VoxlatchError, match=r"cannot get some/other/n\.onnx"):
        fetch_network("some/other/n.onnx")


def test_missing_local_path_is_not_requested_from_the_hub():
    with pytest.raises(VoxlatchError, match="there is no file"):
        fetch_network("./models/campplus.onnx")
