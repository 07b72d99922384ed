#!/usr/bin/env bash
# lint.sh BUILD     runs every linter, and fails at the end if any did
# lint.sh --format  rewrites the C and Python files in the project's layout
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.venv-lint/bin:$PATH

files() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

if [ "$1" = --format ]; then
    files '*.[ch]' '*.cu' '*.cuh' | xargs clang-format -i
    ruff check --quiet --select I --fix
    ruff format
    exit
fi
build=$1

check_clang_format() {
    files '*.[ch]' '*.cu' '*.cuh' | xargs clang-format --dry-run --Werror
}

# A file that this build leaves out, for want of a peer or on another CPU, has no known flags.
check_clang_tidy() {
    for file in $(files '*.c'); do
        if grep -qF "/$file\"" "$build/compile_commands.json"; then
            echo "$file"
        else
            echo "skipped: $file is not part of $build" >&2
        fi
    done | xargs -n 1 -P "$(getconf _NPROCESSORS_ONLN)" \
        clang-tidy -p "$build" --quiet --extra-arg=-fno-caret-diagnostics --extra-arg=-UNDEBUG
}

check_ruff() {
    ruff check && ruff format --check
}

check_mypy() {
    sources=$(files '*.py' ':!tests')
    if [ -n "$sources" ]; then
        xargs mypy <<<"$sources"
    else
        echo "skipped: there is no Python outside tests/"
    fi
}

check_shellcheck() {
    files '*.sh' .ci/run | xargs shellcheck
}

failed=
for linter in clang_format clang_tidy ruff mypy shellcheck; do
    echo "-- ${linter/_/-}"
    "check_$linter" || failed+=" ${linter/_/-}"
done
if [ -n "$failed" ]; then
    echo "lint failed:$failed" >&2
    exit 1
fi
