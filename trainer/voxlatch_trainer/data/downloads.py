"""What `voxlatch init` downloads to the user's cache: a speaker network, and speech to calibrate it on."""

import logging
import os
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pooch

from voxlatch.errors import VoxlatchError
from voxlatch.paths import is_file
from voxlatch_trainer.parallel import parallel_map

_TIMEOUT_S = 30
_MAX_HUB_TIMEOUT_S = 86_400


@dataclass(frozen=True)
class HubFile:
    repository: str
    name: str
    revision: str | None = None
    sha256: str | None = None


NETWORKS = {
    # CAM++: 3D-Speaker, Apache-2.0.
    "campplus": HubFile(
        "csukuangfj/speaker-embedding-models",
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
        "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
        "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    )
}

# AudioMNIST: Becker et al., MIT license. All its speakers used one microphone.
AUDIOMNIST_COMMIT = "630d7dab4c040882834de6fa21baf9a60372accd"
AUDIOMNIST_URL = f"https://raw.githubusercontent.com/soerenab/AudioMNIST/{AUDIOMNIST_COMMIT}/data"
AUDIOMNIST_SPEAKERS = tuple(f"{number:02}" for number in range(1, 61) if number % 5 < 3)
AUDIOMNIST_UTTERANCE_COUNT = 4


def fetch_network(name: str) -> Path:
    """Return the path of the ONNX file `name`, which is either local or on the Hugging Face hub."""
    if is_file(Path(name)):
        return Path(name)
    parts = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)/(.+\.onnx)", name)
    if not (requested := HubFile(parts[1], parts[2]) if parts else NETWORKS.get(name)):
        raise VoxlatchError(
            f"there is no file {name}; give an ONNX file, campplus, or OWNER/REPOSITORY/FILE.onnx"
        )
    from huggingface_hub import constants, hf_hub_download

    # The hub's HTTP client raises OverflowError for a timeout of over 24 days, as set to mean "no timeout".
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT_S)
    try:
        path = Path(hf_hub_download(requested.repository, requested.name, revision=requested.revision))
    except Exception as error:  # the hub's errors share no narrower base
        cause = str(error).strip().partition("\n")[0]
        raise VoxlatchError(
            f"cannot get {requested.repository}/{requested.name} from the Hugging Face hub ({cause})"
        ) from None
    if requested.sha256 and pooch.file_hash(str(path)) != requested.sha256:
        path.resolve().unlink()
        raise VoxlatchError(f"{requested.name} arrived with the wrong checksum")
    return path


def fetch_calibration_speech() -> Path:
    """Return a directory of SPEAKER/DIGIT_TAKE.wav. Files that an earlier call fetched are kept."""
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = cache_directory / "voxlatch" / f"audiomnist-{AUDIOMNIST_COMMIT[:12]}"
    urls = {
        f"{speaker}/{digit}_{index}.wav": f"{AUDIOMNIST_URL}/{speaker}/{digit}_{speaker}_{index}.wav"
        for speaker, digit, index in product(
            AUDIOMNIST_SPEAKERS, range(10), range(AUDIOMNIST_UTTERANCE_COUNT)
        )
    }
    for speaker in AUDIOMNIST_SPEAKERS:  # pooch's own directory creation is not thread-safe
        (directory / speaker).mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel(logging.WARNING)  # it would log each file
    cache = pooch.Pooch(directory, AUDIOMNIST_URL, dict.fromkeys(urls), urls)
    missing_names = [name for name in urls if not is_file(directory / name)]
    parallel_map(lambda name: cache.fetch(name, downloader=_download_wav), missing_names, "Downloading")
    for path in directory.glob("*/tmp*"):  # partial downloads of a killed process
        path.unlink(missing_ok=True)
    return directory


def _download_wav(url: str, temporary_path: str, cache: pooch.Pooch) -> None:
    """Download `url` to `temporary_path`, which pooch moves into `cache` unless this raises an error."""
    try:
        pooch.HTTPDownloader(timeout=_TIMEOUT_S)(url, temporary_path, cache)
    except OSError as error:  # the base class of the errors of requests
        raise VoxlatchError(f"cannot download {url} ({error})") from None
    content = Path(temporary_path).read_bytes()
    if content[:4] != b"RIFF" or int.from_bytes(content[4:8], "little") + 8 != len(content):
        raise VoxlatchError(f"{url} is not a complete WAV file")
