#!/bin/sh
# conformance.sh BUILD VECTORS: runs the vectors at every instruction set of that build and CPU.
set -eu

if [ ! -d "$2" ]; then
    echo "skipped: conformance, as there is no folder $2"
    exit
fi
levels=$("$1/logitkit" devices | sed -n 's/^instruction sets: //p')
for isa in ${levels:?logitkit devices lists none}; do
    echo "-- $isa"
    "$1/conformance" --isa "$isa" "$2"
done
