#!/bin/sh
# Install, upgrade or remove a voxlatch door on 64-bit Raspberry Pi OS (Trixie or later).
set -eu
umask 022

SOURCE=$(cd "$(dirname "$0")/.." && pwd)
PREFIX=/opt/voxlatch
SETTINGS=/etc/voxlatch/door.toml
DATA=/var/lib/voxlatch
UNIT=/etc/systemd/system/voxlatchd.service
SUDOERS=/etc/sudoers.d/voxlatch
COMMAND=/usr/local/bin/voxlatchd

print_usage() {
    cat <<END
First time:  sudo $0 --name NAME --relay active-high|active-low|none [--no-neural]
Upgrade:     sudo $0               keeps settings, roster and journal
Remove:      sudo $0 --uninstall   keeps them too; add --purge to erase them

--relay      active-high uses GPIO 17 and active-low GPIO 5; none only logs attendance
--no-neural  leaves out onnxruntime, which a roster with a speaker network needs; upgrades remember it
--neural     installs onnxruntime again
END
}

fail() {
    echo "install.sh: $1" >&2
    exit 1
}

is_systemd_running() { [ -d /run/systemd/system ]; }

check_options() {
    case $(dpkg --print-architecture) in
        arm64 | amd64) ;;
        *) fail "this is a 32-bit system; use 64-bit Raspberry Pi OS" ;;
    esac
    # Debian 13 is the first with Python 3.13. Testing and unstable have a code name here, and pass.
    case $(cat /etc/debian_version) in
        [0-9].* | 1[0-2].* | bullseye* | bookworm*)
            fail "this system is older than Trixie, and a door needs its Python 3.13; see CHANGELOG.md"
            ;;
    esac
    if [ -e "$SETTINGS" ]; then
        [ -z "$name$relay" ] || echo "Keeping $SETTINGS; edit it to change the name or the relay."
        return
    fi
    case $name in
        '' | *[!A-Za-z0-9_-]*) fail "give the door a --name of letters, digits, - and _" ;;
    esac
    case $relay in
        active-high | active-low | none) ;;
        *) fail "give --relay active-high, active-low or none; docs/how-to/wiring.md shows how to tell" ;;
    esac
}

install_packages() {
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    apt-get install -qq --no-install-recommends ca-certificates python3-venv python3-evdev python3-pyaudio sudo \
        util-linux-extra # has hwclock, for a clock module
    if [ -n "$(apt-cache search --names-only '^python3-lgpio$')" ]; then
        apt-get install -qq --no-install-recommends python3-lgpio
    else
        echo "Warning: this system has no python3-lgpio, so only mock pins will work." >&2
    fi
}

# Builds in a new directory, so that a failed upgrade leaves the running release unchanged.
install_release() {
    mkdir -p "$PREFIX"
    release=$(mktemp -d "$PREFIX/release-XXXXXX")
    chmod 755 "$release"
    python3 -m venv --system-site-packages "$release"
    "$release/bin/pip" install --quiet --no-cache-dir --prefer-binary -r "$SOURCE/requirements.txt"
    if [ "$neural" = no ] || { [ -z "$neural" ] && [ -e "$PREFIX/current/no-neural" ]; }; then
        touch "$release/no-neural"
    else
        "$release/bin/pip" install --quiet --no-cache-dir --prefer-binary -r "$SOURCE/requirements-neural.txt"
    fi
    "$release/bin/pip" install --quiet --no-cache-dir --no-deps "$SOURCE"
    "$release/bin/python" -I -c 'import evdev, pyaudio, voxlatch.roster.credentials, voxlatch.daemon.main'
    ln -sfn "$release" "$PREFIX/next"
    mv -T "$PREFIX/next" "$PREFIX/current"
}

install_user() {
    getent group gpio >/dev/null || groupadd --system gpio
    getent group input >/dev/null || groupadd --system input
    id voxlatch >/dev/null 2>&1 || useradd --system --user-group --home-dir "$DATA" --shell /usr/sbin/nologin voxlatch
    usermod --append --groups audio,gpio,input voxlatch
    [ "${SUDO_USER:-root}" = root ] || usermod --append --groups voxlatch "$SUDO_USER"
    install -d -o voxlatch -g voxlatch -m 700 "$DATA" "$DATA/roster" "$DATA/state"
    echo "%voxlatch ALL=(voxlatch) NOPASSWD: $PREFIX/current/bin/voxlatchd" >"$SUDOERS"
    chmod 440 "$SUDOERS"
    install -m 755 "$SOURCE/deploy/voxlatchd" "$COMMAND"
}

install_settings() {
    install -d -g voxlatch -m 2750 "$(dirname "$SETTINGS")"
    [ ! -e "$SETTINGS" ] || return 0
    case $relay in
        active-high) wiring= ;;
        active-low) wiring='s/^pin = 17/pin = 5/; s/^active_high = true /active_high = false/' ;;
        none) wiring='/^\[lock\]/,/^$/d' ;;
    esac
    sed -e "s/\"front\"/\"$name\"/" -e "$wiring" "$SOURCE/deploy/door.toml" >"$SETTINGS"
}

install_service() {
    install -m 644 "$SOURCE/systemd/voxlatchd.service" "$UNIT"
    systemctl --quiet enable voxlatchd
    if is_systemd_running; then
        systemctl daemon-reload
        systemctl restart voxlatchd || echo "The door is not running yet; voxlatchd check says why." >&2
    fi
    find "$PREFIX" -maxdepth 1 -name 'release-*' ! -path "$release" -exec rm -rf {} +
}

uninstall() {
    if [ -e "$UNIT" ]; then
        if is_systemd_running; then systemctl stop voxlatchd; fi
        systemctl --quiet disable voxlatchd
    fi
    rm -rf "$PREFIX" "$UNIT" "$SUDOERS" "$COMMAND"
    if is_systemd_running; then systemctl daemon-reload; fi
    if [ -z "$purge" ]; then
        echo "Removed. Settings, voiceprints and journal remain in $(dirname "$SETTINGS") and $DATA."
        return
    fi
    rm -rf "$(dirname "$SETTINGS")" "$DATA"
    if id voxlatch >/dev/null 2>&1; then userdel voxlatch; fi
    if getent group voxlatch >/dev/null; then groupdel voxlatch; fi
    echo "Removed, with settings, voiceprints and journal."
}

name='' relay='' neural='' remove='' purge=''
while [ $# -gt 0 ]; do
    case $1 in
        --name) name=${2:?needs a value} && shift ;;
        --relay) relay=${2:?needs a value} && shift ;;
        --neural) neural=yes ;;
        --no-neural) neural=no ;;
        --uninstall) remove=yes ;;
        --purge) purge=yes ;;
        -h | --help) print_usage && exit ;;
        *) fail "unknown option $1; see --help" ;;
    esac
    shift
done
[ -z "$purge" ] || [ -n "$remove" ] || fail "--purge goes with --uninstall"
[ "$(id -u)" = 0 ] || fail "run this with sudo"

if [ -n "$remove" ]; then
    uninstall
    exit
fi
check_options
install_packages
install_release
install_user
install_settings
install_service
echo "Installed. Review $SETTINGS, then run: voxlatchd check"
