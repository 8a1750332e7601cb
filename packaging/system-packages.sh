#!/bin/sh
# Usage: system-packages.sh [python] [qt] [mosquitto]
# On Debian and Ubuntu, install what is missing of these, saying so first. Elsewhere, name it.
set -eu
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
PYTHON=${PYTHON:-python3}
packages='' missing=''

lacks() {
    missing="$missing $1" packages="$packages $2"
}

check_python() {
    if ! "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "fieldfix needs Python 3.11 or later. Name one with: make PYTHON=python3.11 ..." >&2
        exit 1
    fi
    if ! "$PYTHON" -c 'import ensurepip, venv' 2>/dev/null; then
        lacks venv "$("$PYTHON" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
    fi
}

check_qt() {
    [ "$(uname)" = Linux ] || return 0
    known=$(ldconfig -p 2>/dev/null || true)
    # Each line is a library that Qt's wheels leave to the system, and its Debian package.
    while read -r library package; do
        case $known in *"$library "*) ;; *) lacks "$library" "$package" ;; esac
    done <"$(dirname "$0")/qt-libraries.txt"
    fonts=$(find /usr/share/fonts /usr/local/share/fonts -name '*.[ot]tf' 2>/dev/null || true)
    [ -n "$fonts" ] || lacks a-font fonts-dejavu-core
}

check_mosquitto() {
    command -v mosquitto >/dev/null || lacks mosquitto mosquitto
}

for need; do "check_$need"; done
[ -n "$missing" ] || exit 0

if [ ! -f /etc/debian_version ]; then
    echo "Missing:$missing. Install these with your system's package manager, and try again." >&2
    exit 1
fi
echo "Installing system packages with apt-get:$packages"
sudo=sudo
[ "$(id -u)" != 0 ] || sudo=''
$sudo apt-get -qq update || echo "Not every package list could be updated; trying anyway." >&2
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install --yes --no-install-recommends $packages
