"""A browser tab on the console, which is operated by the names that a person sees."""

from urllib.parse import urljoin, urlsplit

import numpy as np

from tests.harnesses.browser import DESKTOP, PHONE
from tests.harnesses.console import PASSWORD
from tests.harnesses.daemon import make_silence
from tests.harnesses.recordings import write_audio_file

_FIND_UNLABELED = """() => [...document.querySelectorAll("a, button, input, select, textarea")]
  .filter((control) => control.checkVisibility())
  .filter((control) => !(control.ariaLabel || control.labels?.[0]?.textContent || control.textContent).trim())
  .map((control) => control.outerHTML)"""
# Records each control that gets a visible focus, and returns the number of key presses that visit them all.
_START_TRAVERSAL = """() => {
  window.controls = [...document.querySelectorAll("a[href], button, input, select, textarea, summary")]
    .filter((control) => control.checkVisibility() && (control.type !== "radio" || control.checked));
  window.visited = new Set();
  addEventListener("focusin", ({ target }) => {
    if (controls.includes(target) && getComputedStyle(target).outlineStyle !== "none") visited.add(target);
  });
  document.activeElement.blur();
  controls[0].focus();
  const compounds = document.querySelectorAll("[type^=date], [type=time], [type=month], audio, pre");
  return controls.length + 6 * compounds.length;
}"""
_FIND_FAULTS = """() => {
  const indices = [...visited].map((control) => controls.indexOf(control));
  return [
    ...controls.filter((control) => control.isConnected && !visited.has(control))
      .map((control) => `no visible focus: ${control.outerHTML}`),
    indices.some((value, index) => value < indices[index - 1]) && "the tab order is not that of the page",
    document.documentElement.scrollWidth > innerWidth && "it scrolls sideways",
  ].filter(Boolean);
}"""


class ConsoleTab:
    """Has cookies of its own. `faults` collects script errors, server errors and requests to other hosts."""

    def __init__(self, browser, viewport=DESKTOP, *, checks_keyboard=True):
        self._checks_keyboard = checks_keyboard
        self.page, self.faults = browser.new_page(viewport=viewport), []
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("response", lambda response: response.status < 500 or self.faults.append(response.url))
        self.page.on("request", self._check_request)
        self.page.on("console", self._check_message)

    def click(self, name):
        button, link = (self.page.get_by_role(role, name=name, exact=True) for role in ("button", "link"))
        button.or_(link).first.click()

    def fill(self, values_by_label):
        for label, value in values_by_label.items():
            self.page.get_by_label(label).first.fill(value)

    def wait_for_text(self, text, timeout_s=30):
        self.page.get_by_text(text).first.wait_for(timeout=1000 * timeout_s)

    def download_file(self, control_name, path):
        with self.page.expect_download() as download:
            self.click(control_name)
        download.value.save_as(path)
        return path

    def create_administrator(self):
        self.fill({"Your name": "Owner", "New password": PASSWORD, "Repeat it": PASSWORD})
        self.page.keyboard.press("Enter")

    def finish_setup(self, door_config):
        """Create the roster with the built-in model, and add the door."""
        self.page.get_by_label("Built-in model").check()
        self.click("Set up")
        self.click("connect a door")
        self.fill({"SSH address": "door", "Path of door.toml": str(door_config)})
        self.click("Add door")
        self.wait_for_text("The door front is added")

    def add_person(self, name):
        """Add `name` for the door, and return the URL of their page, which is then shown."""
        self.page.goto(urljoin(self.page.url, "/manage/people/new"))
        self.fill({"Name": name})
        if (own_rules := self.page.get_by_label("Own doors and hours")).count():
            own_rules.check()
        self.page.get_by_role("checkbox", name="front", exact=True).check()
        self.click("Add person")
        self.wait_for_text(f"{name} is added")
        return self.page.url

    def start_desk_enrollment(self, name):
        self.add_person(name)
        self.click("Enroll voice")
        self.page.get_by_label("They have read this").check()
        self.click("Start recording")

    def upload_memos(self, speaker, directory):
        """Upload the phrase and the digits as a phone records them."""
        phrases = [
            part for index in range(4) for part in (speaker.speak_phrase(None, index), make_silence(1))
        ]
        for text, parts in [("phrase", phrases), ("digits", [*map(speaker.speak_count, range(3))])]:
            path = write_audio_file(directory / f"{text}.m4a", np.concatenate(parts), "aac", 44_100)
            self.page.get_by_text("Upload voice memos").click()
            self.page.get_by_label(f"Memo of the {text}").set_input_files(path)
            self.click(f"Upload {text}")
            self.wait_for_text(f"Start the {text} over", 60)

    def wait_for_delivery(self):
        self.page.get_by_text("Changes in force at front", exact=True).wait_for()

    def check_screen(self):
        """Assert that each control has a label, and with `checks_keyboard` that the keyboard reaches it."""
        self.page.wait_for_load_state()
        assert self.page.evaluate(_FIND_UNLABELED) == [], self.page.url
        if self._checks_keyboard:
            self._check_keyboard_and_width()

    def _check_keyboard_and_width(self):
        """Assert that the page fits a phone, and that the Tab key visibly reaches each control in order."""
        viewport = self.page.viewport_size
        self.page.set_viewport_size(PHONE)
        self.page.keyboard.press("Shift")  # the focus is outlined only after keyboard input
        for _ in range(self.page.evaluate(_START_TRAVERSAL) - 1):
            self.page.keyboard.press("Tab")
        assert self.page.evaluate(_FIND_FAULTS) == [], self.page.url
        self.page.set_viewport_size(viewport)

    def _check_request(self, request):
        if urlsplit(request.url).scheme != "data" and urlsplit(request.url).hostname != "127.0.0.1":
            self.faults.append(request.url)

    def _check_message(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)
