"""The console's unit, under a real systemd."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harnesses.browser import launch_chromium
from tests.harnesses.console_tab import ConsoleTab
from tests.harnesses.daemon import BIN, DaemonHarness
from tests.harnesses.prerequisites import require_program
from tests.harnesses.speech import PHRASE_SPEAKERS, PhraseSpeaker
from tests.harnesses.sshd import Sshd
from tests.harnesses.systemd import SystemdHarness
from tests.harnesses.waiting import wait_until
from voxlatch.roster.manifest import read_manifest

pytestmark = [pytest.mark.release, pytest.mark.timeout(600)]

UNIT = Path(__file__).parents[2] / "systemd/voxlatch-console.service"
# The harness's loopback interface is down.
UNIT_OVERRIDES = """
[Service]
ExecStartPre=+{ip} link set lo up
Environment=TMPDIR={directory} VOXLATCH_SSH_CONFIG={directory}/ssh/config
StandardOutput=append:{directory}/output
ReadWritePaths={directory}
"""


def test_the_unit_enrolls_and_pushes_in_its_sandbox_and_restarts_after_a_kill(corpus, tmp_path):
    text = UNIT.read_text().replace("/opt/voxlatch-console/bin", str(BIN))
    text += UNIT_OVERRIDES.format(directory=tmp_path, ip=require_program("ip"))
    (output_path := tmp_path / "output").touch()
    (tmp_path / "door").mkdir()
    with ExitStack() as stack:
        door = stack.enter_context(DaemonHarness(tmp_path / "door")).start(piped=True)
        systemd = stack.enter_context(SystemdHarness(tmp_path, UNIT.name, text))
        stack.callback(lambda: print(output_path.read_text()))
        link = wait_until(lambda: re.search(r"\S+/welcome/\S+", output_path.read_text()), "the link", 60)[0]
        stack.enter_context(systemd.enter_network())
        stack.enter_context(Sshd(tmp_path))
        tab = ConsoleTab(stack.enter_context(launch_chromium()))
        tab.page.goto(link)
        tab.create_administrator()
        tab.finish_setup(door.config)
        tab.start_desk_enrollment("Ada")
        tab.upload_memos(PhraseSpeaker(corpus, PHRASE_SPEAKERS[3]), tmp_path)
        tab.click("Finish without the trial")
        tab.wait_for_delivery()
        assert read_manifest(door.roster).people[0].digits
        systemd.run_systemctl("kill", "--signal=KILL")
        wait_until(lambda: output_path.read_text().count("The console is at") == 2, "the restart", 60)
        tab.page.reload()
        tab.wait_for_delivery()
        systemd.run_systemctl("stop")
        assert systemd.get_property("Result") == "success"
