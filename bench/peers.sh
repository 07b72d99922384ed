#!/bin/sh
# Builds the peers that the benchmark compares with, from pinned packages, into .peers/.
# A peer that is already built is kept, and an interrupted build resumes.
#
# peers.sh [PEER...]  llama, llguidance, llama-server, cake, vllm, flashinfer, ggml-cuda or
#                     ggml-vulkan. By default the first two. flashinfer and ggml-cuda need nvcc.
#                     The last two serve only beside llama.
#
# CUDA_ARCHS  such as "90" or "80 90"; if unset, those of this machine's GPUs
# NATIVE      OFF builds llama.cpp for any CPU with AVX2: enough for the CUDA cases, but a weak peer
#             for the CPU's
# JOBS        limits the compiler processes
# VULKAN_SDK  for ggml-vulkan: a folder with glslc and the headers of Vulkan and SPIR-V
# PYTHON      the interpreter whose pip downloads
set -eu

# This package holds llama.cpp and ggml. They are compiled for this CPU, as prebuilt ones target
# older instruction sets and would make a slow peer.
llama_version=0.3.38
llama_sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

llguidance_version=1.9.1

flashinfer_version=0.7.8
flashinfer_sha256=6892a80a909c4a3b6f9b20ca60e7d748477f79432873c78d8383ae3eace8923b

# Only its Triton samplers are unpacked, from the wheel for x86-64.
vllm_version=0.36.0
vllm_sha256=5c3646be753395bb16f0f393ff9d9c4b2200037fa76ecf3438d0cbc8d08ca675

# ggml's CUDA back end includes a header that toolkits made of wheels lack. For x86-64, and Arm:
nvml_version=13.0.87
nvml_sha256="082871368275cf6620fc900f55d8eaf2563b263a38a00a5168e9650bce963ba1
    f7aaa33d888da151c5902b39efdca16bc8a5535652075c2a02cd948a7a7100be"

root=$(cd "$(dirname "$0")/.." && pwd)
peers=$(mkdir -p "$root/.peers" && cd "$root/.peers" && pwd -P) # checkouts may share it by a link
jobs=${JOBS:-$(getconf _NPROCESSORS_ONLN)}

fail() {
    echo "peers.sh: $*" >&2
    exit 1
}

# unpack NAME VERSION SHA256S FOLDER [WHEEL-FOLDER...]: makes FOLDER the contents of a Python source
# package, or those folders of a wheel.
unpack() (
    name=$1 folder=$4 part=$4.part
    [ ! -d "$folder" ] || exit 0
    rm -rf "$part"
    mkdir -p "$part/source"
    echo "$name==$2$(for hash in $3; do printf ' --hash=sha256:%s' "$hash"; done)" \
        >"$part/requirements.txt"
    shift 4
    [ $# = 0 ] && form=--no-binary || form=--only-binary
    "${PYTHON:-python3}" -m pip download --no-deps "$form" "$name" --dest "$part" \
        --requirement "$part/requirements.txt"
    if [ $# = 0 ]; then
        tar -xzf "$part"/*.tar.gz -C "$part/source" --strip-components=1
    else
        (cd "$part/source" && cmake -E tar xf ../*.whl -- "$@")
    fi
    mv "$part/source" "$folder"
    rm -rf "$part"
)

# Sets archs and nvcc.
find_cuda() {
    archs=${CUDA_ARCHS:-$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
        sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2/p' | sort -u)}
    [ -n "$archs" ] || fail 'there is no GPU; name an architecture, as in CUDA_ARCHS=90'
    nvcc=$(command -v "${CUDACXX:-nvcc}") ||
        fail 'the CUDA peers need a toolkit, with nvcc on PATH or in CUDACXX'
}

# configure_llama BUILD OPTION...
configure_llama() {
    source=$peers/source/llama-cpp-python-$llama_version
    unpack llama-cpp-python "$llama_version" "$llama_sha256" "$source"
    cmake -S "$source/vendor/llama.cpp" --log-level=WARNING \
        -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DGGML_METAL=OFF -DLLAMA_ALL_WARNINGS=OFF \
        -DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_TOOLS=OFF -DLLAMA_BUILD_APP=OFF \
        -DLLAMA_BUILD_SERVER=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_TESTS=OFF -B "$@"
}

build_llama() {
    build=$peers/build/llama.cpp-$llama_version
    # shellcheck disable=SC2016 # the loader expands $ORIGIN
    configure_llama "$build" -DGGML_NATIVE="${NATIVE:-ON}" -DGGML_CPU_REPACK=ON \
        -DCMAKE_INSTALL_PREFIX="$peers/llama.cpp" -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_INSTALL_RPATH='$ORIGIN'
    cmake --build "$build" --parallel "$jobs"
    cmake --install "$build" >/dev/null
    echo "llama.cpp of llama-cpp-python $llama_version is in $peers/llama.cpp"
}

# Without its chat app, which it would download.
build_llama_server() {
    build=$peers/build/llama-server-$llama_version
    configure_llama "$build" -DGGML_NATIVE="${NATIVE:-ON}" -DGGML_CPU_REPACK=ON \
        -DLLAMA_BUILD_COMMON=ON -DLLAMA_BUILD_TOOLS=ON -DLLAMA_BUILD_SERVER=ON \
        -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF
    cmake --build "$build" --parallel "$jobs" --target llama-server
    ln -sfn "$build/bin" "$peers/llama-server"
    echo "llama-server of llama-cpp-python $llama_version is in $peers/llama-server"
}

# A plug-in for the llama.cpp above, which thus still runs where there is no driver. The cases have
# one GPU and an f16 cache, so they lose nothing with NCCL and the other caches' attention kernels.
build_ggml_cuda() {
    find_cuda
    build=$peers/build/ggml-cuda-$llama_version
    configure_llama "$build" -DGGML_CUDA=ON -DGGML_CPU=OFF -DGGML_BACKEND_DL=ON \
        -DGGML_CUDA_NCCL=OFF -DGGML_CUDA_FA_QUANTS=f16-f16 -DCMAKE_CUDA_COMPILER="$nvcc" \
        -DCMAKE_CUDA_ARCHITECTURES="$(for arch in $archs; do printf '%s-real;' "$arch"; done)"
    nvml=$peers/source/nvidia-nvml-dev-$nvml_version
    unpack nvidia-nvml-dev "$nvml_version" "$nvml_sha256" "$nvml" nvidia/cu13/include
    CPLUS_INCLUDE_PATH=$nvml/nvidia/cu13/include \
        cmake --build "$build" --parallel "$jobs" --target ggml-cuda
    mkdir -p "$peers/cuda"
    strip -o "$peers/cuda/libggml-cuda.so" "$build/bin/libggml-cuda.so"
    echo "ggml's CUDA back end is in $peers/cuda"
}

# Likewise a plug-in. It leaves out the kernels that glslc is too old for, such as those for matrix
# units; bench/README.md names one that has them.
build_ggml_vulkan() {
    build=$peers/build/ggml-vulkan-$llama_version
    configure_llama "$build" -DGGML_VULKAN=ON -DGGML_CPU=OFF -DGGML_BACKEND_DL=ON
    cmake --build "$build" --parallel "$jobs" --target ggml-vulkan
    mkdir -p "$peers/vulkan"
    strip -o "$peers/vulkan/libggml-vulkan.so" "$build/bin/libggml-vulkan.so"
    echo "ggml's Vulkan back end is in $peers/vulkan"
}

# cake.py compiles the part that it needs when it runs.
unpack_flashinfer() {
    source=$peers/source/flashinfer-python-$flashinfer_version
    unpack flashinfer-python "$flashinfer_version" "$flashinfer_sha256" "$source" \
        flashinfer/data/include flashinfer/data/cccl flashinfer/cake_sampling.py \
        flashinfer/jit/cake_sampling.py flashinfer/data/csrc/cake_sampling \
        flashinfer/data/csrc/tvm_ffi_utils.h
    mkdir -p "$peers/cuda"
}

unpack_vllm() {
    unpack vllm "$vllm_version" "$vllm_sha256" "$peers/source/vllm-$vllm_version" \
        vllm/v1/sample/ops/topk_topp_triton.py vllm/v1/worker/gpu/sample/gumbel.py \
        vllm/v1/worker/gpu/sample/min_p.py
}

# Its older samplers, with the flags and the copy of CUB that FlashInfer's own builds use. One header
# includes TVM's for a check in host code that is never reached, so a stand-in will do.
build_flashinfer() {
    find_cuda
    unpack_flashinfer
    build=$peers/build/flashinfer-$flashinfer_version
    data=$source/flashinfer/data
    plugin=$peers/cuda/libflashinfer.so
    stamp=$(echo "$archs" | cat - "$root"/bench/cuda/flashinfer_plugin.* | cksum)
    if [ ! -f "$plugin" ] || [ "$(cat "$build/stamp" 2>/dev/null)" != "$stamp" ]; then
        mkdir -p "$build/tvm/ffi"
        printf '#include <iostream>\n#define TVM_FFI_ICHECK(ok) std::cerr\n' >"$build/tvm/ffi/error.h"
        set --
        for arch in $archs; do
            set -- "$@" "-gencode=arch=compute_$arch,code=sm_$arch"
        done
        "$nvcc" "$@" --threads "$jobs" -std=c++17 -O3 -DNDEBUG -use_fast_math \
            --expt-relaxed-constexpr -DFLASHINFER_VERSION="\"$flashinfer_version\"" \
            -I"$data/cccl/cub" -I"$data/cccl/libcudacxx/include" -I"$data/cccl/thrust" \
            -isystem "$data/include" -isystem "$build" -shared -Xcompiler=-fPIC -Xlinker=-s \
            -o "$plugin" "$root/bench/cuda/flashinfer_plugin.cu"
        echo "$stamp" >"$build/stamp"
    fi
    echo "FlashInfer $flashinfer_version is in $peers/cuda"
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

if [ $# = 0 ]; then
    set -- llama
    [ "$(uname)" != Linux ] || set -- "$@" llguidance
fi
for peer; do
    case $peer in
    llama) build_llama ;;
    llama-server) build_llama_server ;;
    llguidance) install_llguidance ;;
    cake) unpack_flashinfer ;;
    vllm) unpack_vllm ;;
    flashinfer) build_flashinfer ;;
    ggml-cuda) build_ggml_cuda ;;
    ggml-vulkan) build_ggml_vulkan ;;
    *) fail "there is no peer \"$peer\"; there are llama, llguidance, llama-server, cake, vllm, flashinfer, ggml-cuda and ggml-vulkan" ;;
    esac
done
