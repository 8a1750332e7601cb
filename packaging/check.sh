#!/usr/bin/env bash
# Usage: check.sh [amd64] [arm64] [wheel] [git]     (by default all)
#
# Tries each way of installing the committed project. Run it as root on a spare amd64 Debian 12
# machine: the amd64 check really installs the package, and removes every trace afterwards.
set -euo pipefail
PYTHON=$(command -v "${PYTHON:-python3}")
project=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
chmod 755 "$work"
home=/var/lib/fieldfix
installed=''

step() { printf '\n== %s\n' "$*"; }
fail() { echo "FAILED: $*" >&2 && exit 1; }

clean_up() {
    for job in $(jobs -p); do kill "$job" || true; done
    wait
    if [ -n "$installed" ]; then
        dpkg --purge fieldfix-desktop fieldfix
        userdel fieldfix || true
        rm -rf $home
    fi
    rm -rf "$work"
}
trap clean_up EXIT

eventually() {
    for _ in $(seq 120); do "$@" 2>/dev/null && return; sleep 0.5; done
    fail "$*"
}

build_deb() { "$work/tools/bin/python" "$work/source/packaging/build_deb.py" --output "$work" "$@"; }

harbour_is_solved() { grep -E '^harbour: 3[12] of 32 nodes placed' | tail -1; }
service_solves() { /usr/bin/fieldfix status $home/site.toml | harbour_is_solved; }

# Runs the unit's command as its user, and listens where systemd would.
run_service() {
    rm -f notify notices
    "$PYTHON" -uc 'import os, socket
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind("notify")
os.chmod("notify", 0o666)
while b"STOPPING=1" not in (notice := listener.recv(4096)): print(notice.decode())' >notices &
    eventually test -w notify
    # shellcheck disable=SC2046
    NOTIFY_SOCKET=$work/notify setpriv --reuid fieldfix --regid fieldfix --init-groups \
        --no-new-privs $(sed -n 's/^ExecStart=//p' /lib/systemd/system/fieldfix.service) &
    local gateway=$!
    eventually grep -q READY=1 notices
    eventually grep -q WATCHDOG=1 notices
    eventually "$@"
    kill $gateway
    wait $gateway
    wait
}

check_amd64() {
    [ ! -d /run/systemd/system ] || fail "systemd would start the service; use a container"
    if [ -e $home ] || [ -e /usr/lib/fieldfix ] || getent passwd fieldfix; then
        fail "fieldfix is or was installed here, and this check would delete its data"
    fi
    build_deb --arch amd64
    build_deb --arch amd64 --revision 2 --desktop

    step "install"
    installed=yes
    dpkg --install fieldfix_*-1~*_amd64.deb
    id -nG fieldfix | grep -w dialout
    [ -L /etc/systemd/system/multi-user.target.wants/fieldfix.service ] || fail "not enabled"
    systemd-analyze verify /lib/systemd/system/fieldfix.service
    systemd-analyze security --offline=true /lib/systemd/system/fieldfix.service | tail -1

    step "run the site file that it comes with, then a simulated harbour"
    local port
    port=$("$PYTHON" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    printf '[server]\nlisten = "127.0.0.1:%s"\n' "$port" >>$home/site.toml
    run_service /usr/bin/fieldfix status $home/site.toml
    rm $home/site.toml
    runuser -u fieldfix -- /usr/bin/fieldfix demo --terminal --seconds 0 --folder $home >/dev/null
    run_service service_solves

    step "upgrade, and add the desktop app"
    find $home -type f -exec sha256sum {} + >kept
    dpkg --install fieldfix_*-2~*_amd64.deb
    sha256sum --check --quiet kept
    run_service service_solves
    apt-get install -qq --yes --no-install-recommends ./fieldfix-desktop_*_amd64.deb
    QT_QPA_PLATFORM=offscreen XDG_CONFIG_HOME=$work /usr/bin/fieldfix demo --seconds 3 2>&1 | tee said
    if grep -q 'nodes placed\|Traceback' said; then fail "the window did not open"; fi

    step "remove"
    find $home -type f -exec sha256sum {} + >kept
    dpkg --purge fieldfix-desktop fieldfix
    sha256sum --check --quiet kept
    for path in /usr/lib/fieldfix /usr/bin/fieldfix /etc/systemd/system/*.wants/fieldfix.service; do
        if [ -e "$path" ] || [ -L "$path" ]; then fail "$path is left"; fi
    done
}

# Unpacks Debian packages of one architecture, and all that they need, into a folder.
unpack() {
    local root=$1 architecture=$2 apt=$work/apt-$2 deb
    shift 2
    mkdir -p "$apt"/{lists,archives}/partial "$root"
    : >"$apt/status"
    local options=(-qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o "Dir::State=$apt" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt")
    apt-get "${options[@]}" update || true
    apt-get "${options[@]}" install --yes --download-only --no-install-recommends "$@"
    for deb in "$apt"/archives/*.deb; do dpkg-deb --extract "$deb" "$root"; done
}

# The Cortex-A53 is the oldest 64-bit Pi's.
arm_python() {
    PYTHONHOME=$work/arm/usr PYTHONPATH=$(echo "$work"/arm/usr/lib/fieldfix/lib/*/site-packages) \
        qemu/usr/bin/qemu-aarch64-static -cpu cortex-a53 -L arm arm/usr/bin/python3.11 "$@"
}

check_arm64() {
    build_deb --arch arm64
    step "solve under qemu-user, with only what the package depends on"
    local deb depends
    deb=$(echo fieldfix_*_arm64.deb)
    read -ra depends < <(dpkg-deb --field "$deb" Depends | sed 's/([^)]*)//g; s/,/ /g')
    unpack arm arm64 "${depends[@]}"
    unpack qemu amd64 qemu-user-static
    dpkg-deb --extract "$deb" arm
    printf '%s\n' node,x,y A,0,0 B,6,0 C,0,8 >anchors.csv
    printf '%s\n' a,b,range T,A,5 T,B,5 T,C,5 >ranges.csv
    arm_python -c 'import cryptography.x509, lz4.frame, scipy.optimize, shapely, ssl, zstandard'
    arm_python arm/usr/bin/fieldfix locate ranges.csv --anchors anchors.csv -o solved.csv
    awk -F, '$1 == "T" && ($2 - 3)^2 + ($3 - 4)^2 < 1e-4 { print; ok = 1 } END { exit !ok }' solved.csv
}

demo_without_qt() {
    step "install $1 and run the demo"
    "$PYTHON" -m venv --clear venv
    venv/bin/pip install --quiet --disable-pip-version-check "$1"
    if venv/bin/pip list 2>/dev/null | grep -i 'pyqt\|pyside'; then fail "it brought Qt"; fi
    QT_QPA_PLATFORM=offscreen venv/bin/fieldfix demo --seconds 3 | harbour_is_solved
}

check_wheel() {
    tools/bin/python -m build --quiet --outdir wheel source
    demo_without_qt wheel/*.whl
}

check_git() { demo_without_qt "git+file://$project"; }

cd "$work"
git clone --quiet "$project" source
"$PYTHON" -m venv tools
tools/bin/pip install --quiet --disable-pip-version-check build
[ $# -gt 0 ] || set -- amd64 arm64 wheel git
for check; do "check_$check"; done
step "all passed"
