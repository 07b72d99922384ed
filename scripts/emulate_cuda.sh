#!/bin/sh
# emulate_cuda.sh BUILD: runs the CUDA back end's small tests on this CPU. With LK_FULL=1 it adds the
# small vectors and the portable path.
set -eu

root=$(dirname "$0")/..
build=$(cd "$1" && pwd)
if ! grep -q cuda-emulator "$build/compile_commands.json"; then
    echo "skipped: the CUDA emulator, which needs nvcc and GCC on x86-64"
    exit
fi
cmake --build "$build" --target cuda-emulated cuda-faults

# stops KERNEL MESSAGE
stops() {
    "$build/cuda-faults" "$1" 2>&1 | grep -q "$2" && return
    echo "emulate_cuda.sh: the emulator misses the fault of \"$1\"" >&2
    exit 1
}

stops overrun "not in the GPU's memory"
stops race "races with another thread's write"
stops early "before awaiting"
stops stall "waits for ever"

if [ "${LK_FULL-}" = 1 ]; then
    set -- conformance small
else
    export LK_ISA="${LK_ISA:-sm_90}"
    set -- small
fi
unset LK_FULL
export LD_PRELOAD="$build/libcuda-emulator.so"
# The small cases leave this one out, for the sake of a GPU's sanitizers.
report=$("$build/tests/test_cuda" 'a_full_gpu*' 2>&1) || { echo "$report" && exit 1; }
"$root/scripts/gpu.sh" "$build" "$root/tests/data/vectors" "$@"
