import struct
from contextlib import suppress

import numpy as np
import pytest

from tests.harnesses.prerequisites import require
from tests.harnesses.recordings import write_audio_file
from tests.harnesses.trainer import MEMBERS, run_voxlatch, run_voxlatch_json
from voxlatch import read_audio
from voxlatch.adapters import audiofile
from voxlatch.audio.files import read_blocks
from voxlatch.audio.pcm import encode_pcm
from voxlatch.errors import VoxlatchError

MEMBER = MEMBERS[0]
FORMATS = {
    "memo.M4A": {"codec": "aac", "rate_hz": 44100, "container": "ipod"},
    "note.mp3": {"codec": "libmp3lame", "rate_hz": 22050, "bit_rate": 64000},
    "note.ogg": {"codec": "libopus", "rate_hz": 48000},
    "note.webm": {"codec": "libopus", "rate_hz": 48000},
    "take: 1 é.flac": {"codec": "flac", "rate_hz": 96000},
    "24-bit.wav": {"codec": "pcm_s24le", "rate_hz": 48000},
    "32-bit.wav": {"codec": "pcm_s32le"},
    "64-bit.wav": {"codec": "pcm_s64le"},
    "double.wav": {"codec": "pcm_f64le"},
    "float.wav": {"codec": "pcm_f32le", "rate_hz": 32000},
    "one-sided.wav": {"dead_channel": True, "rate_hz": 44100},
    "misnamed.wav": {"codec": "flac", "container": "flac"},
}


@pytest.fixture(scope="module")
def clean_score(opened_roster, speech):
    return opened_roster.identify_with_scores(speech(MEMBER))[1][MEMBER]


@pytest.mark.parametrize("name", FORMATS)
def test_verdict_and_score_do_not_depend_on_the_file_format(
    tmp_path, opened_roster, speech, clean_score, name
):
    path = write_audio_file(tmp_path / name, speech(MEMBER), **FORMATS[name])
    verdict, scores = opened_roster.identify_with_scores(path)
    assert verdict.speaker == MEMBER
    assert scores[MEMBER] == pytest.approx(clean_score, rel=0.15)


@pytest.fixture
def tone():
    return (0.4 * np.sin(np.arange(32_000) / 9)).astype(np.float32)


@pytest.mark.parametrize("length", [0, 2000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_wav_with_a_wrong_header_length_is_read_completely(tmp_path, tone, length):
    content = bytearray(write_audio_file(tmp_path / "a.wav", tone).read_bytes())
    for offset in (4, content.index(b"data") + 4):
        content[offset : offset + 4] = struct.pack("<I", length)
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), tone, atol=1e-4)


NOISE = np.random.default_rng(0).bytes(96_000)  # such as cover art
TRAILERS = {
    "list": b"LIST" + struct.pack("<I", len(NOISE)) + NOISE,
    "id3 chunk": b"id3 " + struct.pack("<I", len(NOISE)) + NOISE,
    "truncated id3 chunk": b"id3 " + struct.pack("<I", len(NOISE)) + NOISE[:999],
    "other chunk": b"_PMX" + struct.pack("<I", len(NOISE)) + NOISE,
    "ID3v1": b"TAG" + NOISE[:125],
    "ID3v2": b"ID3\4\0\0" + NOISE,
    "APE": b"APETAGEX" + NOISE,
}


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_s24le"])
def test_a_tag_after_the_samples_is_not_decoded(tmp_path, tone, codec, trailer):
    path = write_audio_file(tmp_path / "a.wav", tone[1:], codec=codec)  # in 24 bits, this needs a pad byte
    expected = read_audio(path)
    path.write_bytes(path.read_bytes() + TRAILERS[trailer])
    np.testing.assert_array_equal(read_audio(path), expected)
    assert len(expected) == len(tone) - 1


def test_a_tag_after_the_samples_of_an_rf64_file_is_not_decoded(tmp_path, tone):
    pcm = encode_pcm(tone)
    header = struct.pack("<4si4s4sIQQQI", b"RF64", -1, b"WAVE", b"ds64", 28, 0, len(pcm), len(tone), 0)
    header += struct.pack("<4sIHHIIHH4si", b"fmt ", 16, 1, 1, 16_000, 32_000, 2, 16, b"data", -1)
    (tmp_path / "a.wav").write_bytes(header + pcm + TRAILERS["list"])
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), tone, atol=1e-4)


def test_read_audio_accepts_a_string_and_keeps_its_earlier_import_path(tmp_path, tone):
    path = write_audio_file(tmp_path / "a.wav", tone)
    np.testing.assert_array_equal(read_audio(str(path)), audiofile.read_audio(path))


def test_nist_sphere_is_decoded(tmp_path, tone):
    fields = "channel_count -i 1\nsample_rate -i 16000\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
    (tmp_path / "SA1.WAV").write_bytes(
        f"NIST_1A\n   1024\n{fields}end_head\n".encode().ljust(1024) + encode_pcm(tone)
    )
    np.testing.assert_allclose(read_audio(tmp_path / "SA1.WAV"), tone, atol=1e-4)


def test_amr_is_decoded(tmp_path):
    rng = np.random.default_rng(0)  # PyAV has no encoder for it, but any 244 bits are a 20 ms frame
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + b"".join(b"\x3c" + rng.bytes(31) for _ in range(100)))
    samples = read_audio(tmp_path / "a.amr")
    assert len(samples) == 32_000
    assert samples.any()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (b"shopping list" * 40, "not a readable"), (None, "No such file")],
)
def test_unreadable_file_error_names_the_path_and_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(VoxlatchError, match=rf"a\.wav.*{cause}"):
        read_audio(tmp_path / "a.wav")


def test_playlist_cannot_open_another_file(tmp_path, tone, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio_file(tmp_path / "private.wav", tone)
    (tmp_path / "memo.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(VoxlatchError):
        read_audio(tmp_path / "memo.wav")


def test_unsigned_8_bit_samples_are_centered_on_zero(tmp_path, tone):
    np.testing.assert_allclose(
        read_audio(write_audio_file(tmp_path / "a.wav", tone, "pcm_u8")), tone, atol=1 / 128
    )


def test_a_clean_wave_file_is_read_bit_for_bit(tmp_path, speech):
    samples = np.tile(speech(MEMBER), 2)[:-7]
    assert encode_pcm(read_audio(write_audio_file(tmp_path / "a.wav", samples))) == encode_pcm(samples)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.wav", "pcm_s16le")])
def test_speech_is_found_in_the_last_of_eight_channels(tmp_path, opened_roster, speech, name, codec):
    path = write_audio_file(tmp_path / name, np.outer(np.arange(8) == 7, speech(MEMBER)), codec, 48_000)
    assert opened_roster.identify(path).speaker == MEMBER


def test_tags_need_not_be_utf_8(tmp_path, tone):
    content = write_audio_file(tmp_path / "a.wav", tone).read_bytes()
    assert b"Lavf" in content
    (tmp_path / "a.wav").write_bytes(content.replace(b"Lavf", "Müßé".encode("latin-1")))
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), tone, atol=1e-4)


@pytest.mark.parametrize("scale", [100, 2**15, 2**31])
def test_floats_far_above_full_scale_are_rescaled(tmp_path, opened_roster, speech, clean_score, scale):
    path = write_audio_file(tmp_path / "a.wav", scale * speech(MEMBER), "pcm_f32le")
    assert opened_roster.identify_with_scores(path)[1][MEMBER] == pytest.approx(clean_score, rel=0.05)


def test_metadata_after_float_samples_does_not_change_the_gain(tmp_path, tone):
    tags = b"<dc:title>Recorded At The Front Door</dc:title>" * 200
    path = write_audio_file(tmp_path / "a.wav", tone, "pcm_f32le")
    path.write_bytes(path.read_bytes() + b"_PMX" + struct.pack("<I", len(tags)) + tags)
    np.testing.assert_allclose(read_audio(path)[: len(tone)], tone, atol=1e-4)


@pytest.mark.parametrize(("codec", "container"), [("libmp3lame", "mp3"), ("aac", "adts")])
@pytest.mark.parametrize("change", [{"dead_channel": True}, {"rate_hz": 44_100}])
def test_channels_and_rate_may_change_in_mid_stream(
    tmp_path, opened_roster, speech, codec, container, change
):
    first = write_audio_file(tmp_path / "first", speech(MEMBER), codec, container=container)
    second = write_audio_file(tmp_path / "second", speech(MEMBER), codec, container=container, **change)
    (path := tmp_path / "joined").write_bytes(first.read_bytes() + second.read_bytes())
    samples = read_audio(path)
    assert len(samples) / 16_000 == pytest.approx(12, abs=0.4)
    verdicts = [opened_roster.identify(half) for half in np.array_split(samples, 2)]
    assert [verdict.speaker or verdict.resembles for verdict in verdicts] == [MEMBER] * 2


def test_decoding_continues_after_a_corrupt_packet_with_a_warning(tmp_path, speech):
    content = bytearray(write_audio_file(path := tmp_path / "a.m4a", speech(MEMBER), "aac").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 1500] = b"\xff" * 1500
    path.write_bytes(content)
    warnings = []
    assert 5.5 < sum(map(len, read_blocks(path, warnings.append))) / 16_000 < 6
    assert len(warnings) == 1
    assert warnings[0].startswith(f"{path} is damaged or cut short at 3.")


@pytest.mark.parametrize("name", FORMATS)
def test_random_corruption_gives_finite_samples_or_a_voxlatch_error(tmp_path, tone, name):
    content = np.fromfile(write_audio_file(path := tmp_path / name, tone, **FORMATS[name]), np.uint8)
    rng, decoded_count = np.random.default_rng(0), 0
    for max_offset in [100, 1000, len(content)] * 4:
        damaged = content[
            : rng.integers(len(content) // 2, len(content)) if max_offset == 1000 else None
        ].copy()
        damaged[rng.integers(min(max_offset, len(damaged)), size=3)] = rng.integers(256, size=3)
        damaged.tofile(path)
        with suppress(VoxlatchError):
            assert np.isfinite(read_audio(path)).all()
            decoded_count += 1
    assert decoded_count


def test_recordings_from_bug_reports_enroll_in_one_batch(tmp_path, corpus):
    require((corpus.parent / "cases").is_dir(), "the recordings from bug reports, beside the corpus")
    names = ["cut-short.m4a", "mono-then-stereo.mp3", "opposite-phase.flac", "quiet-with-offset.flac"]
    for name in names:
        (tmp_path / "people" / name).mkdir(parents=True)
        (tmp_path / "people" / name / name).symlink_to(corpus.parent / "cases" / name)
    (tmp_path / "people/broken").mkdir()
    (tmp_path / "people/broken/a.wav").write_text("shopping list")
    roster = tmp_path / "roster"
    result = run_voxlatch(
        "enroll", "--from", tmp_path / "people", "--force", "--roster", roster, expected_status=1
    )
    assert sorted(person["name"] for person in run_voxlatch_json("list", "--roster", roster)) == names
    assert "cut-short.m4a is damaged or cut short at 9.7 s" in result.stderr
    assert "clipped" not in result.stderr
