"""A microphone fault is reported, and the daemon recovers from it automatically."""

import os
import signal
import subprocess
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import soxr

from tests.harnesses.audio import MICROPHONE
from tests.harnesses.daemon import make_silence
from tests.harnesses.prerequisites import require_program
from tests.harnesses.waiting import wait_until
from voxlatch.audio import sound_card
from voxlatch.audio.pcm import BLOCK_S, decode_pcm, encode_pcm
from voxlatch.audio.prompts import PromptAudio
from voxlatch.settings import Microphone

ONLY_48_KHZ = """
pcm.default {{ type null }}
pcm.usb {{
    type plug
    rate_converter "none"
    slave {{
        rate 48000; channels 2; format S16_LE
        pcm {{ type file; slave.pcm {{ type null }}; file /dev/null; infile "{fifo}" }}
    }}
}}
"""


SPEAKERPHONE = """
pcm.default {{ type null }}
pcm.phone {{
    type asym
    capture.pcm {{
        type plug
        rate_converter "none"
        slave {{
            rate 16000; channels 1; format S16_LE
            pcm {{ type file; slave.pcm {{ type null }}; file /dev/null; infile "{directory}/fifo" }}
        }}
    }}
    playback.pcm {{
        type plug
        rate_converter "none"
        slave {{
            rate {rate_hz}; channels 2; format S16_LE
            pcm {{ type file; slave.pcm {{ type null }}; file "{directory}/played" }}
        }}
    }}
}}
"""
# No ALSA setting limits a device to one integer format, so this overrides the function that PortAudio calls.
ONLY_32_BITS = """
#include <alsa/asoundlib.h>
int snd_pcm_hw_params_test_format(snd_pcm_t *pcm, snd_pcm_hw_params_t *params, snd_pcm_format_t format) {
    return format == SND_PCM_FORMAT_S32_LE ? 0 : -EINVAL;
}
"""
SHORTEN_HANG_TIMEOUT_ON_SIGNAL = """
import signal
from voxlatch.audio import sound_card

signal.signal(signal.SIGUSR1, lambda *_: setattr(sound_card, "HANG_TIMEOUT_S", 2))
"""


@contextmanager
def stream_to_fifo(fifo, samples, rate_hz):
    """Write `samples`, of shape (samples, channels), to `fifo` in the background, at twice real time."""
    os.mkfifo(fifo)
    with fifo.open("r+b", buffering=0) as pipe:
        os.set_blocking(pipe.fileno(), False)
        stop_event = threading.Event()

        def write_blocks():
            # ALSA pads a short read, so each write is one whole block.
            for offset in range(0, len(samples), block_size := round(BLOCK_S * rate_hz)):
                block = encode_pcm(samples[offset : offset + block_size])
                while block and not stop_event.wait(BLOCK_S / 2):
                    block = block[pipe.write(block) or 0 :]

        (writer_thread := threading.Thread(target=write_blocks)).start()
        try:
            yield
        finally:
            stop_event.set()
            writer_thread.join()


def test_a_microphone_that_is_unplugged_at_startup_or_later_recovers(make_door, demo_roster, audio, clips):
    audio.unplug()
    door = make_door(demo_roster, audio).start()
    assert door.wait_for_event("fault")["state"] == "missing"
    audio.plug()
    door.wait_for_event("recovered")
    audio.unplug()
    door.wait_for_event("fault", 2)
    audio.plug()
    door.wait_for_event("recovered", 2)
    audio.play_audio(clips.member)
    door.wait_for_event("granted")


def test_a_brief_freeze_recovers_and_a_permanent_one_exits_for_a_restart(make_door, audio):
    door = make_door(None, audio).patch_program(SHORTEN_HANG_TIMEOUT_ON_SIGNAL).start()
    audio.freeze()
    assert door.wait_for_event("fault")["state"] == "frozen"
    audio.unfreeze()
    door.wait_for_event("recovered")
    audio.freeze()
    door.process.send_signal(signal.SIGUSR1)
    assert door.process.wait(60) == 1
    assert "the sound system hangs" in door.read_log()


def test_digital_silence_is_reported_as_muted_until_there_is_noise(make_door, audio):
    door = make_door(None, audio, microphone={"device": MICROPHONE, "muted_after_s": 1}).start()
    assert door.wait_for_event("fault")["state"] == "muted"
    audio.start_noise_floor()
    door.wait_for_event("recovered")


def test_digital_silence_at_32_bits_is_reported_as_muted(make_door, audio, tmp_path):
    compile_command = [
        require_program("cc"),
        "-shared",
        "-fPIC",
        "-x",
        "c",
        "-o",
        tmp_path / "only_32_bits.so",
        "-",
    ]
    subprocess.run(compile_command, input=ONLY_32_BITS, text=True, check=True)
    door = make_door(None, audio, microphone={"device": MICROPHONE, "muted_after_s": 1})
    door.env["LD_PRELOAD"] = str(tmp_path / "only_32_bits.so")
    assert door.start().wait_for_event("fault")["state"] == "muted"
    audio.start_noise_floor()
    door.wait_for_event("recovered")


@pytest.mark.usefixtures("audio")
@pytest.mark.parametrize("rate_hz", [48_000, 32_000])
def test_each_direction_of_a_speakerphone_runs_at_its_own_rate(make_door, tmp_path, rate_hz):
    (tmp_path / "asound.conf").write_text(SPEAKERPHONE.format(directory=tmp_path, rate_hz=rate_hz))
    phone, env = {"device": "phone"}, {"ALSA_CONFIG_PATH": str(tmp_path / "asound.conf")}
    door = make_door(env=env, microphone=phone, loudspeaker=phone)
    with stream_to_fifo(tmp_path / "fifo", make_silence(60), 16_000):
        result = door.run_command("check", timeout=60)
    assert result.returncode == 0, result.stdout
    played, prompt = decode_pcm((tmp_path / "played").read_bytes())[::2], PromptAudio().render_prompt("123")
    played_samples, prompt_samples = (np.ptp(np.flatnonzero(abs(audio) > 0.1)) for audio in (played, prompt))
    assert played_samples / rate_hz == pytest.approx(prompt_samples / 16_000, rel=0.01)


@pytest.mark.usefixtures("audio")
@pytest.mark.parametrize(
    "make_channels",
    [lambda mono: (mono, 0 * mono), lambda mono: (mono, -mono), lambda mono: (0 * mono, mono / 10 - 0.055)],
    ids=["dead_channel", "opposite_phase", "quiet_with_offset"],
)
def test_a_member_is_recognized_on_a_faulty_48_khz_stereo_device(
    make_door, demo_roster, clips, tmp_path, make_channels
):
    fifo = tmp_path / "fifo"
    (tmp_path / "asound.conf").write_text(ONLY_48_KHZ.format(fifo=fifo))
    door = make_door(
        demo_roster, env={"ALSA_CONFIG_PATH": str(tmp_path / "asound.conf")}, microphone={"device": "USB"}
    )
    speech = soxr.resample(np.concatenate([make_silence(3), clips.member]), 16_000, 48_000)
    with stream_to_fifo(fifo, np.column_stack(make_channels(speech)), 48_000):
        assert door.start().wait_for_event("granted")["speaker"] == clips.name


def test_a_queue_overflow_is_reported_and_clears(audio, monkeypatch):
    for key, value in audio.env.items():
        monkeypatch.setenv(key, value)
    monkeypatch.setattr(sound_card, "QUEUE_S", 1)
    monkeypatch.setattr(sound_card, "LOSS_WINDOW_S", 1)
    card = sound_card.SoundCard(Microphone(MICROPHONE), None)
    try:
        wait_until(lambda: card.microphone_state == "overflowing")
        wait_until(lambda: len(card.read()) and card.microphone_state == "ok")
    finally:
        card.close()
