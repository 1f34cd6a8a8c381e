# What the scripts share. They never leave the caller's folder, so that paths among their arguments
# keep their meaning.
# shellcheck shell=bash

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)}
# With paths hashed relative to the build folder, ccache serves a copy of the library too.
export CCACHE_BASEDIR=$root

# configure PRESET FOLDER [CMAKE_OPTION...] sets up build/FOLDER, and prints only what goes wrong.
configure() {
  cmake -S "$root" --preset "$1" -B "$root/build/$2" "${@:3}" >/dev/null
}

# build FOLDER [TARGET] builds in build/FOLDER. It prints to stderr, leaving stdout to the program.
build() {
  cmake --build "$root/build/$1" --parallel "$jobs" --target "${2:-all}" >&2
}

# run_tests FOLDER [CTEST_ARGUMENT...] runs the tests that are built in build/FOLDER.
run_tests() {
  CTEST_PARALLEL_LEVEL=${CTEST_PARALLEL_LEVEL:-$jobs} \
    ctest --test-dir "$root/build/$1" --output-on-failure --no-tests=error "${@:2}"
}

# make_venv FOLDER PIP_ARGUMENT... makes a virtual environment, unless it has those packages.
make_venv() {
  local argument wanted
  wanted=$(for argument in "${@:2}"; do
    if [[ -f $argument ]]; then cat "$argument"; else echo "$argument"; fi
  done)
  [[ $(cat "$1/installed" 2>/dev/null) != "$wanted" ]] || return 0
  python3 -m venv --clear "$1" &&
    "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}" >&2 &&
    echo "$wanted" >"$1/installed"
}

# pip_build VENV COMMAND FOLDER [PIP_OPTION...] builds the Python package in build/FOLDER, with the
# compiler that CMake would choose.
pip_build() {
  CXX=${CXX:-c++} CMAKE_BUILD_PARALLEL_LEVEL=$jobs "$1/bin/pip" "$2" --quiet --no-deps \
    --disable-pip-version-check --config-settings=build-dir="$root/build/$3" "${@:4}" "$root"
}
