#!/bin/sh
# Prints the path of an nvcc: the one on PATH, else the pinned one, which it installs if need be.
set -eu
cd "$(dirname "$0")/.."

command -v nvcc && exit
make .venv-cuda/ready >&2
toolkit=$(echo "$PWD"/.venv-cuda/lib/python3*/site-packages/nvidia/cu13)
# Wheels cannot hold links, and nvcc and CMake look for these two.
ln -sfn lib "$toolkit/lib64"
ln -sf libcudart.so.13 "$toolkit/lib/libcudart.so"
echo "$toolkit/bin/nvcc"
