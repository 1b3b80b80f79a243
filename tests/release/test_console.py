"""The console's jobs that take real time: recording, and alerts after their grace period."""

import pytest

from tests.harnesses.alert_receivers import run_mail_server, run_webhook
from tests.harnesses.audio import AudioHarness
from tests.harnesses.console_site import ConsoleSite
from tests.harnesses.daemon import CONTACT
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from tests.harnesses.waiting import wait_until
from voxlatch.roster.manifest import read_manifest

pytestmark = [pytest.mark.release, pytest.mark.timeout(600)]

CAPTURE_SETTINGS_SCRIPT = """
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (constraints) => {
  const stream = await getUserMedia(constraints);
  window.captureSettings = stream.getAudioTracks()[0].getSettings();
  return stream;
};
"""


@pytest.fixture(scope="module")
def audio():
    with AudioHarness() as audio:
        audio.start_noise_floor()
        yield audio


@pytest.fixture(scope="module")
def running_site(audio, tmp_path_factory):
    with ConsoleSite(tmp_path_factory.mktemp("site"), audio) as site:
        site.tab.finish_setup(site.door.config)
        yield site


@pytest.fixture
def site(running_site):
    yield running_site
    assert running_site.tab.faults == []


def save_voice(site, speaker, name):
    """Pass the trial, and save the voice. A few percent of correct answers are rejected."""
    assert site.run_trial(site.tab, speaker) or site.run_trial(site.tab, speaker, "not recognized")
    site.tab.check_screen()
    site.tab.click("Save the voice")
    site.tab.wait_for_text(f"The voice of {name} is enrolled")
    site.tab.wait_for_delivery()
    assert any(
        person.name == name and person.phrase and person.digits
        for person in read_manifest(site.door.roster).people
    )


def test_only_the_bad_utterances_are_repeated_at_the_browsers_microphone(corpus, site):
    speaker, tab = PhraseSpeaker(corpus, PHRASE_SPEAKERS[0]), site.tab
    tab.page.add_init_script(CAPTURE_SETTINGS_SCRIPT)
    tab.start_desk_enrollment("Ada")
    tab.check_screen()
    for index, phrase_id in enumerate([None, 12, None, None]):
        site.record_utterance(tab, f"phrase ({index + 1} of 4)", speaker.speak_phrase(phrase_id, index))
    tab.wait_for_text("Recording 2 is not the same words")
    settings = tab.page.evaluate("captureSettings")
    assert [settings[key] for key in ("autoGainControl", "echoCancellation", "noiseSuppression")] == [
        False
    ] * 3
    site.record_utterance(tab, "phrase (2 of 4)", speaker.speak_phrase(None, 1))
    site.record_utterance(tab, "round 1 of 3", speaker.speak_count(0, "01234"))
    tab.wait_for_text("5 words, not 10")
    for index, digits in enumerate(["0123456789", "0123756789", "0123456789"]):
        site.record_utterance(tab, f"round {index + 1} of 3", speaker.speak_count(index, digits))
    tab.wait_for_text("In round 2")
    tab.check_screen()
    site.record_utterance(tab, "round 2 of 3", speaker.speak_count(1))
    save_voice(site, speaker, "Ada")


def test_a_person_is_recorded_at_the_door_and_then_admitted_there(corpus, audio, site):
    speaker, tab = PhraseSpeaker(corpus, PHRASE_SPEAKERS[2]), site.tab
    site.tab.start_desk_enrollment("Bo")
    tab.page.get_by_role("combobox", name="Microphone").select_option(label="At the door front")
    for index in range(4):
        site.record_utterance(tab, f"phrase ({index + 1} of 4)", speaker.speak_phrase(None, index))
    for index in range(3):
        site.record_utterance(tab, f"round {index + 1} of 3", speaker.speak_count(index))
    save_voice(site, speaker, "Bo")
    event_count = len(site.door.read_events()) + 1
    audio.play_audio(speaker.speak_phrase())
    while (event := site.door.wait_for_event(None, event_count))["event_type"] == "prompt":
        site.speak_after_door(speaker.speak_digits(event["digits"]))
        event_count += 1
    assert (event["event_type"], event["speaker"]) == ("granted", "Bo")


def test_memos_from_a_phone_are_enrolled_at_the_desk(corpus, site):
    speaker = PhraseSpeaker(corpus, PHRASE_SPEAKERS[3])
    site.tab.start_desk_enrollment("Cy")
    site.tab.upload_memos(speaker, site.directory)
    save_voice(site, speaker, "Cy")


def test_a_forced_an_offline_and_an_outdated_door_raise_alerts_by_webhook_and_by_mail(site):
    tab = site.open_page("manage/alerts")
    with run_webhook() as webhook, run_mail_server() as mail:
        for receiver in (webhook, mail):
            tab.fill({"Address": receiver.url})
            tab.click("Add address")
        tab.check_screen()
        site.door.pins.release(CONTACT)
        wait_until(lambda: webhook.titles and mail.titles, "the first alert")
        site.door.kill()
        site.sshd.kill()
        try:
            tab.add_person("Dee")
            wait_until(lambda: len(webhook.titles) >= 3 <= len(mail.titles), "the other alerts", 90)
            for path in (
                "",
                "month",
                "events",
                "doors",
                "person?name=Bo",
                "manage/doors",
                "manage/audit",
                "missing",
            ):
                site.open_page(path).check_screen()
        finally:
            site.sshd.start()
            site.door.start()
    expected_titles = [f"Door front {state}" for state in ("is offline", "is out of date", "was forced open")]
    assert sorted(webhook.titles) == sorted(mail.titles) == expected_titles
