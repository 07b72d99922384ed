#!/bin/sh
# arm.sh BUILD NATIVE_BUILD VECTORS: cross-compiles for 64-bit Arm on Debian, and runs the C tests
# and the vectors under qemu, on a CPU with the dot product and on one without.
set -eu

mkdir -p "$1"
build=$(cd "$1" && pwd)
sysroot=$build/sysroot

apt_for_arm() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$PWD" \
        -o Dir::State::Lists="$PWD/lists" -o APT::Sandbox::User="$(id -un)" "$@"
}

# The libraries are unpacked into the build folder, so the system's packages stay as they are.
[ -d "$sysroot" ] || (
    rm -rf "$build/packages"
    mkdir -p "$build/packages/lists/partial"
    cd "$build/packages"
    apt_for_arm update
    apt_for_arm download libjansson4 libjansson-dev libpcre2-8-0 libpcre2-dev libutf8proc2 \
        libutf8proc-dev libcmocka0 libcmocka-dev
    for package in *.deb; do
        dpkg-deb --extract "$package" root
    done
    mv root "$sysroot"
    rm -rf "$build/packages"
)

libraries=$sysroot/usr/lib/aarch64-linux-gnu
export PKG_CONFIG_SYSROOT_DIR="$sysroot" PKG_CONFIG_LIBDIR="$libraries/pkgconfig"
export PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_SET_ENV="LD_LIBRARY_PATH=$libraries"
cmake -B "$build" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 \
    -DLK_HUB=OFF -DLK_WERROR=ON
cmake --build "$build"

# Emulation is too slow for the full counts, and for some of the programs unless those are asked for.
slow='^(allocations|engine_memory|mixes|threads|attention|decoder|split|product_ops|sampling|score|guard.*)$'
[ -z "${LK_FULL:-}" ] || slow='^(allocations|engine_memory)$'
env -u LK_FULL QEMU_CPU=max ctest --test-dir "$build" --output-on-failure --no-tests=error \
    --parallel "$(getconf _NPROCESSORS_ONLN)" --exclude-regex "$slow"
"$(dirname "$0")/conformance.sh" "$2" "$3" "qemu-aarch64 -cpu max $1/conformance --isa neondot" \
    "qemu-aarch64 -cpu cortex-a53 $1/conformance"
