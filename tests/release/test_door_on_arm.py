import pytest

from tests.harnesses.arm import get_arm_python, run_on_arm
from tests.harnesses.daemon import DaemonHarness, summarize_events
from tests.harnesses.speech import SampleClips

pytestmark = [pytest.mark.release, pytest.mark.timeout(1200)]


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
def test_the_daemon_accepts_a_member_and_rejects_an_impostor_on_aarch64(tmp_path, corpus, roster, arithmetic):
    assert run_on_arm("import platform; print(platform.machine())") == "aarch64\n"
    clips, door = SampleClips(corpus, roster), DaemonHarness(tmp_path, roster, arithmetic=arithmetic)
    door.program = [get_arm_python(), "-m", "voxlatch"]
    events = door.run_with_audio(clips.stranger, clips.member)
    assert summarize_events(events) == [("denied", "stranger", None), ("granted", "voice", clips.name)]
