"""Debian's kernel under qemu, for real input devices. Its systemd runs one unit. It needs root."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.harnesses.prerequisites import require, require_program
from tests.harnesses.waiting import wait_until

REPOSITORY = Path(__file__).parents[2]
_MODULES = "virtio_pci 9pnet_virtio 9p xhci-pci usbhid hid-generic evdev"
_INIT = """#!/busybox sh
set -e
/busybox mkdir -p /bin /proc /new && /busybox --install -s /bin && mount -t proc proc /proc
depmod && modprobe -a {modules}
mount -t tmpfs -o mode=755 tmpfs /new && cp -a /root-files/. /busybox /new && cd /new
mkdir -p dev proc sys run tmp root var/tmp var/lib/voxlatch && chmod 1777 tmp var/tmp
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
{mounts}
cp -r shared/roster var/lib/voxlatch && chown -R 900:900 var/lib/voxlatch
exec switch_root /new /lib/systemd/systemd --unit=harness.target
"""
_FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nvoxlatch:x:900:900::/var/lib/voxlatch:/bin/false\n",
    "etc/group": "root:x:0:\nvoxlatch:x:900:\ninput:x:901:voxlatch\n",
    "etc/mdev.conf": "input/event.* 0:901 660\nnull|zero|u?random 0:0 666\n",  # as udev would
    "etc/systemd/system/harness.target": "[Unit]\nDefaultDependencies=no\nWants=mdev.service door.service\n",
    "etc/systemd/system/mdev.service": (
        "[Unit]\nDefaultDependencies=no\nBefore=door.service\n"
        "[Service]\nType=forking\nExecStart=/busybox mdev -d\n"
    ),
}


class VirtualMachine:
    """Mounts `shared_directory` at /shared. Keys go to the USB keyboard, or if it is unplugged to PS/2."""

    def __init__(self, directory, shared_directory, unit):
        require(os.geteuid() == 0 and os.uname().machine == "x86_64", "root on x86-64")
        self._qemu, self._directory = require_program("qemu-system-x86_64"), directory
        host_paths = sorted({Path("/usr"), REPOSITORY, Path(sys.prefix), Path(sys.base_prefix)})
        self._shares = {path: path for path in host_paths if not set(path.parents) & set(host_paths)}
        self._shares |= {
            Path("/shared"): shared_directory,
            Path("/debian"): directory / "debian/usr/lib/python3/dist-packages",
        }
        self._unpack_packages()
        self._build_initrd(_FILES | {"etc/systemd/system/door.service": unit})

    def type_keys(self, *keys, pause_s=0.15):
        """Type `keys`, each of which is a qemu key name, or several joined by +."""
        for key in keys:
            chord = [{"type": "qcode", "data": name} for name in key.split("+")]
            self._send_qmp_command("send-key", keys=chord, **{"hold-time": 20})
            time.sleep(pause_s)

    def unplug(self):
        self._send_qmp_command("device_del", id="keypad")

    def plug(self):
        self._send_qmp_command("device_add", driver="usb-kbd", id="keypad")

    def __enter__(self):
        directory = self._directory
        command = [
            self._qemu,
            "-accel",
            "tcg",
            "-cpu",
            "Nehalem",
            "-m",
            "1024",
            "-display",
            "none",
            "-nic",
            "none",
        ]
        command += ["-kernel", next(directory.glob("debian/boot/vmlinuz-*")), "-initrd", directory / "initrd"]
        command += [
            "-append",
            "console=ttyS0 quiet panic=-1",
            "-no-reboot",
            "-serial",
            f"file:{directory}/console",
        ]
        command += ["-device", "qemu-xhci", "-device", "usb-kbd,id=keypad"]
        command += ["-qmp", f"unix:{directory}/qmp,server,nowait"]
        for index, (guest_path, path) in enumerate(self._shares.items()):
            access = "" if guest_path.name == "shared" else ",readonly=on"
            command += ["-virtfs", f"local,path={path},mount_tag=s{index},security_model=none{access}"]
        self._process = subprocess.Popen(command)
        self._socket = socket.socket(socket.AF_UNIX)
        wait_until(lambda: self._socket.connect_ex(str(directory / "qmp")) == 0, "qemu")
        self._replies = self._socket.makefile()
        self._send_qmp_command("qmp_capabilities")
        return self

    def __exit__(self, exception_type, *_):
        self._process.kill()
        self._process.wait()
        self._replies.close()
        self._socket.close()
        if exception_type:
            print((self._directory / "console").read_text(errors="replace")[-3000:])

    def _send_qmp_command(self, command, **arguments):
        self._socket.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        reply = next(
            message for message in map(json.loads, self._replies) if {"return", "error"} & set(message)
        )
        assert "error" not in reply, reply

    def _unpack_packages(self):
        """Download and unpack the kernel, busybox and Debian's python3-evdev, which a door also uses."""
        depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
        packages = [re.search(r"Depends: (\S+)", depends)[1], "busybox-static", "python3-evdev"]
        subprocess.run(["apt-get", "-qq", "download", *packages], cwd=self._directory, check=True)
        for package in self._directory.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, self._directory / "debian"], check=True)

    def _build_initrd(self, files):
        debian, tree = self._directory / "debian", self._directory / "tree"
        for name, text in files.items():
            (path := tree / "root-files" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        busybox = shutil.copy(next(debian.glob("**/bin/busybox")), tree)
        modules = next(debian.glob("**/lib/modules/*"))
        module_directories = ["drivers/virtio", "drivers/hid", "drivers/input", "drivers/usb", "net/9p"]
        for part in [*module_directories, "fs/9p", "fs/netfs", "fs/fscache"]:
            if (source := modules / "kernel" / part).exists():
                shutil.copytree(source, tree / "lib/modules" / modules.name / part)
        mounts = [
            f"mkdir -p .{guest_path} && mount -t 9p -o trans=virtio,msize=512000"
            f"{'' if guest_path.name == 'shared' else ',cache=loose'} s{index} .{guest_path}"
            for index, guest_path in enumerate(self._shares)
        ]
        (tree / "init").write_text(_INIT.format(modules=_MODULES, mounts="\n".join(mounts)))
        (tree / "init").chmod(0o755)
        subprocess.run(f"find . | {busybox} cpio -o -H newc > ../initrd", shell=True, cwd=tree, check=True)
