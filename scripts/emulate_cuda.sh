#!/bin/sh
# emulate_cuda.sh BUILD: runs the CUDA back end's small tests on this CPU, as an H100 and as a GPU
# with less shared memory. With LK_FULL=1 it adds the small vectors, a mix of requests and the
# portable path.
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

# passes COMMAND...: runs some tests, and leaves their output in `report`.
passes() {
    report=$("$@" 2>&1) && echo "$report" | grep -q ' OK ]' && return
    echo "$report"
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
full=${LK_FULL-}
unset LK_FULL
export LD_PRELOAD="$build/libcuda-emulator.so"
# The small cases leave this one out, for the sake of a GPU's sanitizers.
passes "$build/tests/test_cuda" 'a_full_gpu*'
"$root/scripts/gpu.sh" "$build" "$root/tests/data/vectors" "$@"
if [ "$full" = 1 ]; then
    LK_SMALL=1 "$root/scripts/gpu.sh" "$build" "$root/tests/data/vectors" mixes
fi

# With 99 KiB of shared memory the launches have other shapes, but a model's logits the same bits.
export LK_DEVICE=cuda LK_SMALL=1 LK_ISA="${LK_ISA:-sm_90}"
passes "$build/tests/test_split"
digests=$(echo "$report" | grep '^digest')
for program in product_ops attention split; do
    passes env LK_EMULATED_GPU=small "$build/tests/test_$program"
done
if [ "$(echo "$report" | grep '^digest')" != "$digests" ]; then
    echo "emulate_cuda.sh: the small GPU gives other logits" >&2
    exit 1
fi
echo "ok: a GPU with 99 KiB of shared memory"
