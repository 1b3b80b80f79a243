"""deploy/install.sh in a clean Debian root, of the release that Raspberry Pi OS is built on."""

import json
import os
import shlex
import shutil
import ssl
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.harnesses.daemon import write_wave
from tests.harnesses.prerequisites import require, require_program
from tests.harnesses.speech import SampleClips
from voxlatch_trainer.admin.push import pack_roster

pytestmark = [pytest.mark.release, pytest.mark.timeout(1800)]
REPOSITORY = Path(__file__).parents[2]
SOURCES = [
    "device",
    "trainer",
    "attendance",
    "deploy",
    "systemd",
    "pyproject.toml",
    "requirements.txt",
    "requirements-neural.txt",
    "README.md",
]
INSTALL = "SUDO_USER=pi /src/deploy/install.sh"


@pytest.fixture
def root(request, tmp_path):
    require(os.geteuid() == 0, "root")
    root = tmp_path / "root"
    debootstrap = [
        require_program("debootstrap"),
        "--variant=minbase",
        "--include=systemd",
        request.param,
        root,
    ]
    subprocess.run(debootstrap, check=True, stdout=subprocess.DEVNULL)
    (root / "src").mkdir()
    subprocess.run(["cp", "-r", *SOURCES, root / "src"], cwd=REPOSITORY, check=True)
    # The chroot uses the host's name resolution and certificate authorities.
    shutil.copy("/etc/hosts", root / "etc/hosts")
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/authorities.pem")
    yield root
    shutil.rmtree(root)


@pytest.mark.parametrize("root", ["bookworm"], indirect=True)
def test_an_older_system_is_rejected_and_unchanged(root):
    def list_files():
        return {path: path.lstat().st_mtime_ns for path in root.rglob("*")}

    files_before = list_files()
    command = ["chroot", root, "/src/deploy/install.sh", "--name", "side", "--relay", "none"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "older than Trixie" in result.stderr) == (1, True)
    assert list_files() == files_before


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_install_upgrade_and_uninstall_keep_the_data_until_purged(root, corpus, roster, tmp_path):
    def run_in_chroot(script, expected_status=0):
        chroot_command = f"mount -t proc proc {root}/proc && exec chroot {root} sh -ec {shlex.quote(script)}"
        env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "PIP_CERT": "/etc/authorities.pem"}
        result = subprocess.run(
            ["unshare", "-m", "sh", "-c", chroot_command], env=env, capture_output=True, text=True
        )
        assert result.returncode == expected_status, result.stdout[-2000:] + result.stderr[-2000:]
        return result.stdout + result.stderr

    def run_door():
        daemon = (
            "/opt/voxlatch/current/bin/voxlatchd run --config /etc/voxlatch/door.toml --input /member.wav"
        )
        output = run_in_chroot(f"runuser -u voxlatch -- env GPIOZERO_PIN_FACTORY=mock {daemon} 2>/dev/null")
        return [(event["seq"], event["speaker"]) for event in map(json.loads, output.splitlines())]

    clips, settings = SampleClips(corpus, roster), root / "etc/voxlatch/door.toml"
    write_wave(root / "member.wav", clips.member)
    pack_roster(shutil.copytree(roster, tmp_path / "workstation"), root / "roster.tar")
    assert "--relay" in run_in_chroot(f"{INSTALL} --name side", expected_status=1)
    run_in_chroot(f"useradd pi; useradd guest; {INSTALL} --name side --relay active-low --no-neural")
    written = tomllib.loads(settings.read_text())
    assert written["name"] == "side"
    assert {"pin": 5, "unlock_on": "challenge", "active_high": False}.items() <= written["lock"].items()
    assert (
        run_in_chroot("systemctl is-enabled voxlatchd; systemd-analyze verify voxlatchd.service")
        == "enabled\n"
    )
    run_in_chroot("runuser -u guest voxlatchd receive < /roster.tar", expected_status=1)
    assert "no digits" in run_in_chroot("runuser -u pi voxlatchd receive < /roster.tar")
    settings.write_text(settings.read_text().replace('"challenge"', '"voice"'))
    assert run_door() == [(1, clips.name)]

    run_in_chroot("hwclock --version")
    assert "onnxruntime" not in run_in_chroot("/opt/voxlatch/current/bin/pip freeze")
    run_in_chroot("rm /opt/voxlatch/current/no-neural")  # as after an install without that option
    run_in_chroot(INSTALL)
    frozen = run_in_chroot("/opt/voxlatch/current/bin/pip freeze").splitlines()
    pins = [
        line for line in (REPOSITORY / "requirements-neural.txt").read_text().splitlines() if "==" in line
    ]
    assert set(pins) <= set(frozen)
    assert len(list(root.glob("opt/voxlatch/release-*"))) == 1
    assert run_door() == [(2, clips.name)]

    run_in_chroot(f"{INSTALL} --uninstall")
    assert (settings.exists(), list(root.glob("etc/systemd/**/voxlatchd*")), list(root.glob("opt/*"))) == (
        True,
        [],
        [],
    )
    run_in_chroot(f"{INSTALL} --uninstall --purge")
    assert not list(root.glob("var/lib/voxlatch*")) + list(root.glob("etc/**/voxlatch*"))
    assert "voxlatch" not in (root / "etc/passwd").read_text() + (root / "etc/group").read_text()
