"""The manual's steps from a new broker to a monthly report, run as written in isolated Linux namespaces.

Only `sudo`, `apt` and `systemctl` are stubbed.
"""

import csv
import os
import re
import shutil
import subprocess

from tests.docs.pages import ROOT, read_blocks
from tests.harnesses.daemon import BIN, DaemonHarness
from tests.harnesses.demo_voices import DemoClips, get_demo_roster
from tests.harnesses.prerequisites import require, require_program
from voxlatch.audio.pcm import encode_pcm

NAMESPACE_SETUP = """
ip link set lo up
echo "127.0.0.1 localhost broker.local" > hosts && mount --bind hosts /etc/hosts
cp -a /etc/mosquitto etc && mount --bind etc /etc/mosquitto
for directory in /run /var/lib/mosquitto /var/log/mosquitto; do mount -t tmpfs tmpfs $directory; done
install -d -o mosquitto /run/mosquitto
sudo() { printf 'secret\\nsecret\\n' > typed; "$@" < typed; }
apt() { command -v "$2"; }
systemctl() { mosquitto --daemon -c /etc/mosquitto/mosquitto.conf; }
wait_for_member() { for _ in $(seq 100); do "$@" | grep -q "$MEMBER" && return; sleep 0.3; done; false; }
"""


def read_code(page, language):
    return [block.code.strip() for block in read_blocks(page) if block.language == language]


def test_the_documented_steps_lead_from_a_new_broker_to_a_monthly_report(tmp_path, build_once):
    require(os.geteuid() == 0, "root")
    require_program("mosquitto")
    require_program("ip")
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    clips, door = DemoClips(), DaemonHarness(tmp_path, get_demo_roster(build_once))
    (tmp_path / "member.raw").write_bytes(encode_pcm(clips.member))
    example = (ROOT / "deploy/door.toml").read_text().partition("# [mqtt]")[2]
    mqtt = example.replace("# ", "").replace("/etc/voxlatch/", "")
    door.config.write_text(f"{door.config.read_text()}\n[mqtt]{mqtt}")
    install_block, *publish_blocks = read_code("docs/how-to/broker.md", "sh")
    serve_command = read_code("docs/how-to/attendance.md", "sh")[0]
    report_command = "voxlatch-attendance export --db attendance.db --month $(date +%Y-%m)"
    unit = (
        (ROOT / "systemd/voxlatch-attendance.service").read_text().replace("%S/voxlatch-attendance/", "unit-")
    )
    assert "\nLoadCredential=mqtt-password:" in unit
    unit_variables = " ".join(re.findall(r"^Environment=(.*)", unit, re.MULTILINE))
    script = f"""
        {NAMESPACE_SETUP}
        {install_block}
        echo secret > mqtt-password
        {serve_command} &
        {unit_variables} CREDENTIALS_DIRECTORY=. voxlatch-attendance serve &
        export GPIOZERO_PIN_FACTORY=mock
        {{ cat member.raw; sleep 100; }} | voxlatchd run --config door.toml --input - &
        wait_for_member voxlatch-attendance export --db unit-attendance.db
        wait_for_member {report_command}
        {report_command} > report.csv
        PASSWORD=secret
        {"\n".join(publish_blocks)}
    """
    unshare = [
        require_program("unshare"),
        "--mount",
        "--net",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}:/usr/sbin", "MEMBER": f",{clips.name},"}
    subprocess.run([*unshare, "bash", "-ec", script], cwd=tmp_path, env=env, check=True, timeout=150)
    rows = csv.DictReader((tmp_path / "report.csv").read_text("utf-8-sig").splitlines())
    assert [row["person"] for row in rows] == [clips.name]
