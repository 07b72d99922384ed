#!/usr/bin/env bash
# gpu.sh BUILD VECTORS [STEP...]: checks a GPU back end on this machine, with that build's programs.
# Runs the steps that are named, or all, and fails at the end if any did.
# Reads DEVICE (cuda or webgpu), MODEL, PYTEST, TORCH_PYTHON, and LK_ISA, which keeps it to one
# instruction set.
set -uo pipefail

device=${DEVICE:-cuda}
if [ "$device" = cuda ]; then
    all_steps=(conformance calls tests split mixes gguf million memcheck racecheck model python bench)
else
    all_steps=(conformance example tests split mixes gguf rows model bench)
fi
root=$(dirname "$0")/..
build=$1 vectors=$2
shift 2
failed=() more=()

# A test program whose filter matches nothing, or that skips all, still exits with 0.
checked_nothing() {
    grep -qE '^\[=+\]|[0-9] skipped in ' <<<"$1" && ! grep -qE '^\[ +OK \]|[0-9] passed' <<<"$1"
}

# Runs a command, and shows its output if it fails; else only its counts and skips.
check() {
    local start=$SECONDS verdict=ok output label="$*"
    if output=$("$@" 2>&1) && ! checked_nothing "$output"; then
        grep -E 'agree|parted|passed|SKIPPED \] [^0-9]|SUMMARY' <<<"$output" | tail -n 2
    else
        grep -vE '^\[( RUN +| +OK |=+)\]|\] 0 test' <<<"$output"
        verdict=FAILED
        failed+=("$label")
    fi
    echo "$verdict, $((SECONDS - start)) s: $label"
}

# on_each_isa PROGRAM...: runs those C tests behind the words in `before`.
on_each_isa() {
    for isa in "${isas[@]}"; do
        for program; do
            check env LK_ISA="$isa" "${before[@]}" "$build/tests/test_$program"
        done
    done
}

step_conformance() {
    local commands=("${isas[@]/#/$build/conformance --device $device --isa }")
    check env LEVELS="${levels##* }" "$root/scripts/conformance.sh" "$build" "$vectors" \
        "${commands[@]}"
}

# Each step prints a greedy token, then a drawn one. WebGPU's greedy row may not repeat. The draws
# are what stable_draw() of tests/python/test_examples.py gives for seed 42 at positions 0 to 3.
example_prints_its_tokens() {
    local want=(2 2 2 2 2 3 2 3)
    [ "$device" = cuda ] || want=(2 2 3 2 0 3 1 3)
    diff <("$build/examples/$device") <(printf 'tokens %s %s\n' "${want[@]}")
}

step_example() {
    check example_prints_its_tokens
}

step_calls() {
    local before=()
    on_each_isa "$device"
    step_example
}

step_tests() {
    local before=(LK_DEVICE="$device")
    on_each_isa sampling gate_up transfers product_ops attention decoder split score generate \
        window budget search beam_step engine mixes
}

# LK_SMALL=1 outranks LK_FULL=1 here.
step_split() {
    local before=(LK_DEVICE="$device" LK_FULL=1)
    on_each_isa split
}

step_mixes() {
    local before=(LK_DEVICE="$device" LK_FULL=1)
    on_each_isa mixes
}

step_gguf() {
    local pytest
    read -ra pytest <<<"${PYTEST:-$root/.venv/bin/pytest}"
    check env LK_DEVICE="$device" LK_BUILD="$build" "${pytest[@]}" -q "$root/tests/python/test_gguf.py" \
        -k '896_wide or beyond_f16 or without_output_weight'
}

step_million() {
    check env LK_FULL=1 "$build/tests/test_cuda" 'a_million*'
}

step_rows() {
    local before=(LK_FULL=1)
    on_each_isa webgpu
}

# step_small [COMMAND...]: the few cases that a sanitizer or the emulator can afford.
step_small() {
    local before=(LK_DEVICE="$device" LK_SMALL=1 "$@")
    on_each_isa "$device" transfers product_ops attention decoder window engine "${more[@]}"
}

sanitize() {
    local more=(mixes)
    step_small compute-sanitizer --tool "$1" --error-exitcode 1 --print-limit 10
}

step_memcheck() {
    sanitize memcheck
}

step_racecheck() {
    sanitize racecheck
}

generate() {
    "$build/logitkit" generate -m "${MODEL:-google/flan-t5-small}" --quantize q4_k --quiet \
        --max-tokens 32 "$@" -- "Translate to German: The house is small, but the garden is large."
}

# same A B: two texts are equal, and not empty.
same() {
    [ -n "$1" ] && diff <(echo "$1") <(echo "$2")
}

# lines_match COUNT PATTERN OPTION...
lines_match() {
    local count=$1 pattern=$2 text
    shift 2
    text=$(generate "${on_gpu[@]}" "$@") && echo "$text" &&
        [ "$(grep -cE "$pattern" <<<"$text")" = "$count" ]
}

greedy_text_is_the_cpus() {
    local how=(--temperature 0 --precision f32)
    same "$(generate "${on_gpu[@]}" "${how[@]}")" "$(generate "${how[@]}")"
}

samples_repeat_at_any_window() {
    local how=("${on_gpu[@]}" --samples 3 --top-p 0.9 --seed 1 --jsonl)
    same "$(generate "${how[@]}" --window 1)" "$(generate "${how[@]}" --window 8)"
}

step_model() {
    local on_gpu=(--device "$device" --isa "${isas[0]}") pattern='[A-Z][a-z]+( [a-z]+){3}\.'
    check greedy_text_is_the_cpus
    check samples_repeat_at_any_window
    check lines_match 3 '"score":-' --beams 4 --n-best 3 --jsonl
    check lines_match 1 "^$pattern\$" --regex "$pattern"
}

step_python() {
    local python=${TORCH_PYTHON:-$root/.venv-oracle/bin/python}
    check env LK_BUILD="$build" LK_NEED_CUDA=1 "$python" -m pytest -q -k cuda \
        "$root"/tests/python/test_{package_*,manual}.py
    PYTHONPATH=$build/python "$python" "$root/bench/adapters.py" --build "$build" --device cuda ||
        failed+=(python)
}

step_bench() {
    "$build/logitkit-bench" --device "$device" || failed+=(bench)
}

for step; do
    if ! declare -F "step_$step" >/dev/null; then
        echo "gpu.sh: there is no step \"$step\"; there are: ${all_steps[*]}" >&2
        exit 2
    fi
done
[ $# -gt 0 ] || set -- "${all_steps[@]}"

devices=$("$build/logitkit" devices) || exit
levels=$(sed -n 's/^instruction sets: //p' <<<"$devices")
gpu=$(grep "^$device: " <<<"$devices")
echo "${gpu:-$device: not available: this build lacks that back end}"
case $gpu in
"" | *"not available"*) exit 1 ;;
*sm_90) read -ra isas <<<"${LK_ISA:-sm_90 sm_80}" ;;
webgpu*) read -ra isas <<<"${LK_ISA:-native portable}" ;;
*) isas=("${LK_ISA:-sm_80}") ;;
esac

for step; do
    echo "== $step"
    began=$SECONDS
    "step_$step"
    echo "== $step took $((SECONDS - began)) s"
done
if [ ${#failed[@]} -gt 0 ]; then
    printf 'FAILED: %s\n' "${failed[@]}" >&2
    exit 1
fi
echo "All passed, in $SECONDS s"
