from contextlib import ExitStack

import pytest

from tests.harnesses.audio import MICROPHONE, AudioHarness
from tests.harnesses.broker import Mosquitto, MqttObserver
from tests.harnesses.daemon import DaemonHarness
from tests.harnesses.demo_voices import DemoClips, get_demo_roster


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(tmp_path, stack):
    return stack.enter_context(Mosquitto(tmp_path))


@pytest.fixture
def observer(broker, stack):
    return stack.enter_context(MqttObserver(broker.build_settings()))


@pytest.fixture
def audio(stack):
    return stack.enter_context(AudioHarness())


@pytest.fixture(scope="session")
def demo_roster(build_once):
    return get_demo_roster(build_once)


@pytest.fixture(scope="session")
def clips():
    return DemoClips()


@pytest.fixture
def make_door(tmp_path, stack):
    def create_door(roster=None, audio=None, **settings):
        audio_settings = {"env": audio.env, "microphone": {"device": MICROPHONE}} if audio else {}
        return stack.enter_context(DaemonHarness(tmp_path, roster, **audio_settings | settings))

    return create_door
