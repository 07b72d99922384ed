#!/bin/sh
# gpu.sh BUILD VECTORS DEVICE: the checks of a GPU back end, with that build's programs.
set -eu

build=$1 vectors=$2 device=$3
"$(dirname "$0")/conformance.sh" "$build" "$vectors" "$build/conformance --device $device"
for test in sampling gate_up decoder score generate window search beam_step; do
    LK_DEVICE=$device "$build/tests/test_$test"
done
