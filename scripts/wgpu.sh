#!/bin/sh
# wgpu.sh [lavapipe]: installs wgpu-native from conda-forge into .wgpu, where the build looks for it,
# and on request a Vulkan driver that runs on the CPU. Says so where it cannot, but does not fail.
set -eu

prefix=$(cd "$(dirname "$0")/.." && pwd)/.wgpu
packages="wgpu-native=27.0.4.0 webgpu-headers=0.0.0.2024.11.12.bac5208"
sign=lib/libwgpu_native.so
if [ "${1-}" = lavapipe ]; then
    packages="$packages mesa-lavapipe=26.2.3 libvulkan-loader=1.4.357.0"
    sign=lib/libvulkan_lvp.so
fi
[ ! -e "$prefix/$sign" ] && [ "$(uname)" = Linux ] || exit 0

if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "Not installing $packages: that needs micromamba, mamba or conda" >&2
    exit 0
fi
[ -d "$prefix/conda-meta" ] && verb=install || verb=create
echo "Installing: $packages" >&2
# shellcheck disable=SC2086 # a list of words
"$conda" $verb --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge $packages ||
    echo "Going on without them" >&2
