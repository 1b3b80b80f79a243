"""`voxlatch serve` on an empty directory, with a real Chromium, sshd and Mosquitto, and a running door."""

import os
import subprocess
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler

import numpy as np

from tests.harnesses.audio import LOUDSPEAKER, MICROPHONE
from tests.harnesses.broker import Mosquitto
from tests.harnesses.browser import DESKTOP, launch_chromium
from tests.harnesses.console_tab import ConsoleTab
from tests.harnesses.daemon import CHALLENGE_LOCK, CONTACT, DaemonHarness, make_silence, write_wave
from tests.harnesses.http_server import run_http_server
from tests.harnesses.sshd import Sshd
from tests.harnesses.trainer import COMMAND
from tests.harnesses.waiting import wait_until
from voxlatch.audio.samples import RATE_HZ


class _RefusingHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(403)

    do_GET = do_HEAD


class ConsoleSite(ExitStack):
    """A context manager, whose `tab` is signed in as the administrator "Owner" and shows the first page.

    With an `AudioHarness` as `audio`, the door runs in real time and has a contact. Otherwise it is piped.
    """

    def __init__(self, directory, audio=None, *, checks_keyboard=True):
        super().__init__()
        self._checks_keyboard = checks_keyboard
        self.directory, self._audio, self.tabs = directory, audio, []
        self.roster, self.database = directory / "roster", directory / "attendance.db"
        self._microphone_path = directory / "microphone.wav"

    def __enter__(self):
        with ExitStack() as cleanup:
            cleanup.push(self)
            self.sshd = self.enter_context(Sshd(self.directory))
            broker = self.enter_context(Mosquitto(self.directory))
            server = self._start_server(broker)
            self._start_door(broker)
            self._browser = self.enter_context(
                launch_chromium(
                    "--use-fake-ui-for-media-stream",
                    "--use-fake-device-for-media-stream",
                    f"--use-file-for-fake-audio-capture={self._microphone_path}%noloop",
                )
            )
            setup_url = server.stdout.readline().split()[-1]
            self.url, self.tab = setup_url.partition("welcome/")[0], self.open_tab(setup_url)
            self.tab.create_administrator()
            cleanup.pop_all()
        return self

    def open_tab(self, url, viewport=DESKTOP):
        self.tabs.append(tab := ConsoleTab(self._browser, viewport, checks_keyboard=self._checks_keyboard))
        tab.page.goto(url)
        return tab

    def open_page(self, path):
        self.tab.page.goto(self.url + path)
        return self.tab

    def record_utterance(self, tab, heading, samples):
        """Wait for `heading`, and say `samples` into the microphone that the page selects."""
        page, samples = tab.page, np.concatenate([make_silence(0.5), samples])
        page.get_by_role("heading", name=heading).wait_for()
        is_at_door = page.evaluate("document.querySelector('[name=door]')?.value")
        event_count = len(self.door.read_events("recording"))
        write_wave(self._microphone_path, samples, make_silence(3))  # Chromium repeats the last buffer
        form = page.query_selector("#recorder")
        page.get_by_role("button", name="Record").press("Enter")
        if is_at_door:
            self.door.wait_for_event("recording", event_count + 1)
            self.speak_after_door(samples)
        form.wait_for_element_state("hidden", timeout=60_000)

    def speak_after_door(self, samples):
        """Play `samples` into the door's microphone, once its loudspeaker has sounded and fallen silent."""
        start = len(self._read_loudspeaker())
        wait_until(
            lambda: (
                (output := self._read_loudspeaker()[start:]).any() and not output[-RATE_HZ * 3 // 4 :].any()
            ),
            "the door to speak",
        )
        self._audio.play_audio(samples)

    def run_trial(self, tab, speaker, heading="Trial: say your phrase"):
        """Answer until the trial has ended, and return whether it passed."""
        self.record_utterance(tab, heading, speaker.speak_phrase())
        while (prompt := tab.page.locator("#prompt")).count():
            self.record_utterance(
                tab, "repeat these digits", speaker.speak_digits(prompt.inner_text().split())
            )
        return tab.page.get_by_role("heading", name="It works").is_visible()

    def _start_server(self, broker):
        hub_port = self.enter_context(run_http_server(_RefusingHubHandler)).server_port
        env = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub_port}",
            "HF_HUB_CACHE": str(self.directory / "hub"),
        }
        options = ["--roster", self.roster, "--db", self.database, "--broker", broker.url]
        command = [*COMMAND, "serve", *options, "--listen", "127.0.0.1:0", "--ssh-config", self.sshd.config]
        server = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env))
        self.callback(server.terminate)
        return server

    def _start_door(self, broker):
        settings = {
            "lock": CHALLENGE_LOCK,
            "loudspeaker": {"device": LOUDSPEAKER},
            "mqtt": {"url": broker.url},
        }
        if self._audio:
            self._read_loudspeaker = self._audio.start_capture()
            settings |= {
                "env": self._audio.env,
                "microphone": {"device": MICROPHONE},
                "pins": {"contact": CONTACT},
            }
        (self.directory / "door").mkdir()
        self.door = self.enter_context(DaemonHarness(self.directory / "door", **settings))
        self.door.pins.ground(CONTACT)
        self.door.seed_prompts().start(piped=not self._audio)
