# What the scripts beside this file share: system packages, PyTorch, and the package itself.
#
# SNUG_CACHE  keeps one environment for each PyTorch release, for every checkout to use
# SNUG_BUILD  keeps what is built from this checkout

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly oldest_torch=2.11.0 newest_torch=2.16.0
readonly cache=${SNUG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/snugalloc}
readonly build=${SNUG_BUILD:-$PWD/build}

export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export PIP_DISABLE_PIP_VERSION_CHECK=1
unset SNUG_ALLOC_CONF SNUG_SIM_CONF PYTORCH_ALLOC_CONF PYTORCH_CUDA_ALLOC_CONF

say() { printf '\n== %s\n' "$*" >&2; }

# need_packages DEBIAN_PACKAGE...
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "No apt-get here: assuming that your system's equivalents of these are installed: $*"
  elif ! dpkg --status "$@" &>/dev/null; then
    say "Installing $*"
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq --no-install-recommends "$@"
  fi
}

# use_torch VERSION NAME: activates this checkout's environment NAME, which sees that PyTorch.
use_torch() {
  local shared=$cache/torch-$1
  need_packages g++ python3-venv ccache
  if [[ ! -e $shared/complete ]]; then
    say "Installing PyTorch $1 into $shared (about 6 GB, once)"
    python3 -m venv --clear "$shared"
    "$shared/bin/pip" install --quiet --no-compile "torch==$1" numpy scikit-build-core cmake ninja
    touch "$shared/complete"
  fi
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache
  PATH=$shared/bin:$PATH
  use_python "$shared/bin/python" "$2"
}

# use_python PYTHON NAME: the same for an interpreter that has PyTorch already.
use_python() {
  environment=$build/$2
  "$1" scripts/thin_venv.py "$environment"
  PATH=$environment/bin:$PATH
}

# install_snugalloc PIP_ARGUMENT...: builds the checkout into the active environment.
install_snugalloc() {
  say "Building snugalloc into $environment"
  python -m pip install --quiet --no-build-isolation -Cbuild-dir="$environment/cmake" "$@"
}

# configure_tests NAME CMAKE_ARGUMENT...: sets up the C++ build NAME, with the tests.
configure_tests() {
  use_torch "$oldest_torch" "test-$oldest_torch"
  need_packages libgtest-dev libgmock-dev
  cmake -S . -B "$build/$1" -G Ninja --log-level WARNING -DSNUG_BUILD_TESTS=ON "${@:2}"
}

# run_stages NAME...: runs each stage_NAME in a subshell, whatever the earlier ones did.
run_stages() {
  local name began status summary=() failures=0
  for name; do
    declare -F "stage_$name" >/dev/null || { echo "unknown stage '$name'; see --help" >&2; exit 2; }
  done
  for name; do
    say "Stage $name"
    began=$SECONDS
    # Inside an `if` or `||`, bash would ignore `set -e` throughout the stage.
    set +e
    (set -e; "stage_$name")
    status=$?
    set -e
    ((status == 0)) && status=ok || { status=FAILED; failures=$((failures + 1)); }
    summary+=("$(printf '%-12s %-6s %4d s' "$name" "$status" $((SECONDS - began)))")
  done
  say Summary
  printf '%s\n' "${summary[@]}"
  ((failures == 0))
}

# A script's opening comment is its help.
if [[ ${1-} == -h || ${1-} == --help ]]; then
  sed -n '2,/^[^#]/s/^# \?//p' "scripts/${0##*/}"
  exit
fi
