#!/bin/sh
# setup.sh [--check] GROUP...
# Installs the system packages that those groups lack. Without apt, or with --check, lists them.
set -eu

debian=
homebrew=

# need DEBIAN_PACKAGES HOMEBREW_PACKAGE COMMAND...: they are missing if the command fails.
need() {
    for_debian=$1 for_homebrew=$2
    shift 2
    "$@" >/dev/null 2>&1 || debian="$debian $for_debian" homebrew="$homebrew $for_homebrew"
}

# links COMPILER [FLAG...]: builds an empty program.
links() (
    program=$(mktemp)
    trap 'rm -f "$program"' EXIT
    echo 'int main(void) { return 0; }' | "$@" -x c - -o "$program"
)

install=true
for group; do
    case $group in
    --check)
        install=false
        ;;
    build)
        need "gcc libc6-dev" gcc links "${CC:-cc}"
        need cmake cmake cmake --version
        need ninja-build ninja ninja --version
        need pkg-config pkgconf pkg-config --version
        need libjansson-dev jansson pkg-config jansson
        need libpcre2-dev pcre2 pkg-config libpcre2-8
        need libutf8proc-dev utf8proc pkg-config libutf8proc
        need "libcurl4-openssl-dev ca-certificates" curl pkg-config libcurl
        need libssl-dev openssl pkg-config libcrypto
        need libevent-dev libevent pkg-config libevent_core libevent_pthreads
        need libcmocka-dev cmocka pkg-config cmocka
        ;;
    python)
        need python3-venv python "${PYTHON:-python3}" -c 'import ensurepip'
        need python3-dev python "${PYTHON:-python3}" -c \
            'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
        need g++ gcc "${CXX:-c++}" --version
        ;;
    install)
        need git git git --version
        ;;
    emulate)
        need libsimde-dev simde links "${CC:-cc}" -include simde/simde-common.h
        ;;
    arm)
        need "gcc-aarch64-linux-gnu libc6-dev-arm64-cross" aarch64-elf-gcc links aarch64-linux-gnu-gcc
        need qemu-user qemu qemu-aarch64 --version
        ;;
    peers | cuda)
        need g++ gcc "${CXX:-c++}" --version
        ;;
    vectors)
        need g++ gcc g++ --version
        need librandom123-dev "" links "${CC:-cc}" -include Random123/philox.h
        ;;
    browser)
        need chromium chromium chromium --version
        ;;
    lint)
        need git git git --version
        need clang-format llvm@14 clang-format --version
        need clang-tidy llvm@14 clang-tidy --version
        need shellcheck shellcheck shellcheck --version
        ;;
    ci)
        need make make make --version
        need clang llvm clang --version
        ;;
    *)
        echo "setup.sh: unknown group $group" >&2
        exit 2
        ;;
    esac
done
[ -n "$debian" ] || exit 0

if ! $install || ! command -v apt-get >/dev/null; then
    cat >&2 <<END
Some packages are missing. Install these, or your system's equivalents:
  Debian, Ubuntu:  apt-get install$debian
  Homebrew:        brew install$homebrew
Where there is apt, "make setup", "make run" and "make test" install what the build needs.
END
    exit 1
fi

echo "Installing:$debian" >&2
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086 # a list of words
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $debian
