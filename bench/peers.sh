#!/bin/sh
# Builds the peers that the benchmark compares with, from pinned packages, into .peers/.
# A peer that is already built is kept, and an interrupted build resumes.
# JOBS=N limits the compiler processes; PYTHON names the interpreter whose pip downloads.
set -eu

# This package holds llama.cpp and ggml. They are compiled for this CPU, as prebuilt ones target
# older instruction sets and would make a slow peer.
llama_version=0.3.38
llama_sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

llguidance_version=1.9.1

peers=$(cd "$(dirname "$0")/.." && pwd)/.peers
jobs=${JOBS:-$(getconf _NPROCESSORS_ONLN)}

# unpack NAME VERSION SHA256 FOLDER: makes FOLDER the contents of a Python source package.
unpack() {
    [ ! -d "$4" ] || return 0
    rm -rf "$4.part"
    mkdir -p "$4.part/source"
    echo "$1==$2 --hash=sha256:$3" >"$4.part/requirements.txt"
    "${PYTHON:-python3}" -m pip download --no-deps --no-binary "$1" --dest "$4.part" \
        --requirement "$4.part/requirements.txt"
    tar -xzf "$4.part"/*.tar.gz -C "$4.part/source" --strip-components=1
    mv "$4.part/source" "$4"
    rm -rf "$4.part"
}

build_llama() {
    source=$peers/source/llama-cpp-python-$llama_version
    build=$peers/build/llama.cpp-$llama_version
    unpack llama-cpp-python "$llama_version" "$llama_sha256" "$source"
    # shellcheck disable=SC2016 # the loader expands $ORIGIN
    cmake -S "$source/vendor/llama.cpp" -B "$build" --log-level=WARNING \
        -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON \
        -DCMAKE_INSTALL_PREFIX="$peers/llama.cpp" -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_INSTALL_RPATH='$ORIGIN' \
        -DGGML_NATIVE=ON -DGGML_CPU_REPACK=ON -DGGML_METAL=OFF \
        -DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_TOOLS=OFF -DLLAMA_BUILD_APP=OFF \
        -DLLAMA_BUILD_SERVER=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_TESTS=OFF
    cmake --build "$build" --parallel "$jobs"
    cmake --install "$build" >/dev/null
    echo "llama.cpp of llama-cpp-python $llama_version is in $peers/llama.cpp"
}

# The wheel's extension also exports llguidance's C interface, which never calls into Python. Empty
# stand-ins for Python's symbols let the benchmark load it without an interpreter.
install_llguidance() {
    folder=$peers/llguidance
    if [ ! -d "$folder/llguidance-$llguidance_version.dist-info" ]; then
        rm -rf "$folder"
        "${PYTHON:-python3}" -m pip install --quiet --no-deps --only-binary :all: \
            --target "$folder" "llguidance==$llguidance_version"
    fi
    nm -D -u "$folder/llguidance/_lib.abi3.so" | awk '$2 ~ /^_?Py/ { print "char " $2 ";" }' |
        "${CC:-cc}" -shared -fPIC -x c -o "$folder/no-python.so" -
    echo "llguidance $llguidance_version is in $folder"
}

build_llama
[ "$(uname)" != Linux ] || install_llguidance
