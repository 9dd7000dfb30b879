# shellcheck shell=bash
# Sourced by the other scripts in ci/: makes the pinned environment, and builds in it.
# Everything goes under build/, or under $TENSORSAN_BUILD_ROOT. All output goes to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_root=${TENSORSAN_BUILD_ROOT:-$root/build}
environment=$build_root/environment
build=$build_root/pinned
export TENSORSAN_CACHE=${TENSORSAN_CACHE:-$build_root/cache}

fail() {
  echo "tensorsan: $*" >&2
  exit 2
}

# Runs a set-up command, and shows its output only if it fails.
quietly() {
  local task=$1
  shift
  "$@" >"$build_root/setup.log" 2>&1 </dev/null 9>&- && return
  tail -n 40 "$build_root/setup.log" >&2
  fail "could not $task; the full output is in $build_root/setup.log"
}

first_on_path() {
  local name
  for name in "$@"; do
    command -v "$name" && return
  done
  return 1
}

# Takes the manager, the file of pins and the prefix.
create_conda_environment() {
  local yes=(--yes)
  # `conda env create` never asks, and older versions reject the flag.
  [[ $1 == */conda ]] && yes=()
  echo "tensorsan: installing $2 with ${1##*/} (once)" >&2
  quietly "install $2" "$1" env create "${yes[@]}" --prefix "$3" --file "$root/$2"
}

create_venv() {
  local name python=
  first_on_path "${CXX:-c++}" >/dev/null ||
    fail "no C++ compiler: install g++ 12 or newer, or micromamba"
  for name in python3.13 python3.14 python3.12 python3.11 python3.10 python3; do
    if "$name" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
      python=$name
      break
    fi
  done
  [[ -n $python ]] || fail "no Python 3.10 or newer with venv: install python3-venv, or micromamba"
  "$python" -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' ||
    fail "$python has no Python.h: install python3-dev, or micromamba"
  echo "tensorsan: no micromamba, mamba or conda; installing a venv with pip (once)" >&2
  quietly "create a venv" "$python" -m venv "$environment"
  quietly "install ci/requirements.txt" \
    "$environment/bin/python" -m pip install -r "$root/ci/requirements.txt"
}

ensure_environment() {
  local wanted manager
  wanted=$(cat "$root/environment.yml" "$root/ci/requirements.txt")$environment
  [[ -f $environment/.pins && $(<"$environment/.pins") == "$wanted" ]] && return
  rm -rf "$environment" "$build"
  if manager=$(first_on_path micromamba mamba conda); then
    create_conda_environment "$manager" environment.yml "$environment"
  else
    create_venv
  fi
  echo "$wanted" >"$environment/.pins"
}

# Arguments go to CMake.
# shellcheck disable=SC2120 # ci/self-check gives some.
configure() {
  local options=(-DPython_EXECUTABLE="$environment/bin/python" -DTENSORSAN_WERROR=ON
    -DTENSORSAN_HUNT_APART=ON)
  if [[ -x $environment/bin/clang++ ]]; then
    options+=(-DCMAKE_C_COMPILER="$environment/bin/clang" -DCMAKE_PREFIX_PATH="$environment"
      -DCMAKE_CXX_COMPILER="$environment/bin/clang++")
  else
    # An unpinned compiler may know new warnings, and they must not stop a user.
    options+=(-DTENSORSAN_WERROR=OFF)
  fi
  quietly "configure the build" "$environment/bin/cmake" -S "$root" -B "$build" -G Ninja \
    -DCMAKE_MAKE_PROGRAM="$environment/bin/ninja" "${options[@]}" "$@"
}

# Makes sure that the CMake targets are built.
set_up() {
  mkdir -p "$build_root" || fail "cannot create $build_root: set TENSORSAN_BUILD_ROOT"
  # Two commands started together would build over each other.
  exec 9>"$build_root/setup.lock"
  if command -v flock >/dev/null; then flock 9; fi
  ensure_environment
  if [[ ! -f $build/build.ninja ]]; then
    echo "tensorsan: building (a few minutes, once)" >&2
    configure
  fi
  quietly "build" "$environment/bin/ninja" -C "$build" "$@"
  exec 9>&-
}
