# shellcheck shell=bash disable=SC2034
# What the scripts that install and start the servers share: places, ports and test keys.

servers=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=$(realpath -m "${TAILSIFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tailsift}")

# All below the ephemeral range, also after SeaweedFS adds 10,000 for gRPC.
kafka_port=19092
s3_port=19110
azure_port=19120
registry_port=19130

# These open nothing but the throwaway servers on loopback.
s3_access_key=tailsift
s3_secret_key=tailsift-test-secret
azure_account=tailsift
azure_key=dGFpbHNpZnQtdGVzdC1zZWNyZXQ=
kafka_user=tailsift
kafka_password=tailsift-test-secret

say() { echo "$*" >&2; }

die() {
    say "error: $*"
    exit 1
}

# need COMMAND DESCRIPTION
need() {
    command -v "$1" >/dev/null || die "$1 is missing: install $2"
}

# Installs those of the named Debian packages that are missing.
apt_install() {
    need dpkg-query "these packages' equivalents on Debian or Ubuntu: $*"
    local package missing=() as_root=()
    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        need sudo "it, or as root the packages ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    "${as_root[@]}" "$servers/apt-install" "${missing[@]}" >&2
}

# install_once NAME PIN COMMAND...
# Runs COMMAND in an empty $cache/NAME, unless it has already succeeded there with this PIN.
install_once() (
    local name=$1 pin=$2 directory=$cache/$1
    shift 2
    mkdir -p "$cache"
    exec 9>"$directory.lock"
    flock 9
    [[ -f $directory/.pin && $(<"$directory/.pin") == "$pin" ]] && return
    say "installing $name into $directory"
    rm -rf "$directory"
    mkdir "$directory"
    cd "$directory" || exit
    "$@" >&2
    echo "$pin" >.pin
)

# Makes the current directory a Python environment; the arguments go to pip.
make_venv() {
    need python3 "Python 3.11 or later, with its venv module"
    python3 -m venv .
    bin/pip install --quiet "$@"
}
