# shellcheck shell=bash
# Gets a machine ready for tools/dev, which sources this file and runs it in the root of the
# checkout. It is shell because the machine may have no Python yet.

uv_version=0.13.15
# shellcheck disable=SC2034 # read by tools/dev
shared_cache=${XDG_CACHE_HOME:-$HOME/.cache}/normc-dev

llvm_packages=(
  clang-22 liblld-22-dev libmlir-22-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools
)
build_packages=(
  ccache cmake libboost-context-dev libcli11-dev libgmock-dev libgomp1 libgtest-dev libzstd-dev
  ninja-build nlohmann-json3-dev pkgconf zlib1g-dev
)
python_packages=(ca-certificates python3-dev python3-venv)

say() {
  printf '==> %s\n' "$*" >&2
}

die() {
  printf 'tools/dev: %s\n' "$*" >&2
  exit 1
}

die_with_requirements() {
  die "$1

normc builds with:
  LLVM, MLIR and lld 22 with their static libraries, and clang, lit and FileCheck in that prefix
  CMake 3.25 or later, Ninja and, for quick rebuilds, ccache
  Python 3.11 or later, with its headers and venv
  Boost.Context, CLI11, GoogleTest with GoogleMock, nlohmann/json, zlib, zstd and libgomp
On Debian and Ubuntu these are the packages:
  ${llvm_packages[*]}
  ${build_packages[*]}
  ${python_packages[*]}
Where the distribution has no LLVM 22, https://apt.llvm.org does. For an LLVM in a place of
your own, set LLVM_PREFIX, or set MLIR_DIR to the folder of MLIRConfig.cmake."
}

# System packages ---------------------------------------------------------------------------

is_debian_12() {
  grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

# Installs those of the packages that are missing. Other systems name and version their
# packages differently, so there it does nothing and the caller reports what it cannot find.
apt_install() {
  is_debian_12 || return 0
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "Installing ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${sudo[@]}" apt-get update -qq || true
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
    die "apt-get could not install ${missing[*]}. LLVM 22 needs the bookworm-security source."
}

need_program() {
  command -v "$1" >/dev/null || apt_install "$1"
  command -v "$1" >/dev/null || die "$1 is not on PATH: install it"
}

# LLVM --------------------------------------------------------------------------------------

is_llvm_22() {
  [[ $("$1" --version 2>/dev/null) == 22.* ]]
}

# Sets `llvm` to the prefix of LLVM 22.
find_llvm() {
  local config
  if [[ -n ${LLVM_PREFIX-} ]]; then
    llvm=$(realpath -m "$LLVM_PREFIX")
  elif [[ -n ${MLIR_DIR-} ]]; then
    llvm=$(realpath -m "$MLIR_DIR/../../..")
  else
    apt_install "${llvm_packages[@]}" "$@"
    for config in /usr/lib/llvm-22/bin/llvm-config llvm-config-22 llvm-config; do
      if is_llvm_22 "$config"; then
        llvm=$("$config" --prefix)
        return
      fi
    done
    die_with_requirements "LLVM 22 was not found."
  fi
  is_llvm_22 "$llvm/bin/llvm-config" ||
    die_with_requirements "$llvm, which LLVM_PREFIX or MLIR_DIR names, holds no LLVM 22."
}

# Other versions of these tools format and warn differently, so they come from LLVM's prefix.
need_llvm_tools() {
  find_llvm "${@/%/-22}"
  local tool
  for tool; do
    [[ -x $llvm/bin/$tool ]] ||
      die "$llvm/bin/$tool is missing. On Debian and Ubuntu its package is $tool-22."
  done
}

# Sets `cmake_settings` to the NAME=VALUE pairs that build/ and the wheel's build share.
setup_toolchain() {
  apt_install "${build_packages[@]}"
  find_llvm
  local needed mlir_dir=${MLIR_DIR:-$("$llvm/bin/llvm-config" --libdir)/cmake/mlir}
  for needed in cmake ninja "$llvm/bin/clang++"; do
    command -v "$needed" >/dev/null || die_with_requirements "$needed was not found."
  done
  [[ -f $mlir_dir/MLIRConfig.cmake ]] ||
    die_with_requirements "$mlir_dir/MLIRConfig.cmake was not found."

  cmake_settings=(
    "CMAKE_C_COMPILER=$llvm/bin/clang"
    "CMAKE_CXX_COMPILER=$llvm/bin/clang++"
    "MLIR_DIR=$mlir_dir"
    NORMC_WERROR=ON
  )
}

# Python ------------------------------------------------------------------------------------

# Makes .venv if there is none, and installs these dependency groups of pyproject.toml in it.
setup_venv() {
  apt_install "${python_packages[@]}"
  if [[ ! -x .venv/bin/python || ! -e .venv/bin/pip ]]; then
    local python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
      die "'$python' is not Python 3.11 or later. Install one, and set PYTHON to it."
    say "Creating .venv"
    "$python" -m venv .venv || die_with_requirements "'$python' could not create .venv."
  fi
  # uv links packages from its cache: a new clone gets PyTorch in seconds, not minutes.
  if [[ $(.venv/bin/uv --version 2>/dev/null) != "uv $uv_version"* ]]; then
    .venv/bin/python -m pip install --quiet --disable-pip-version-check "uv==$uv_version"
  fi
  install_groups .venv "$@"
}

# Installs the dependency groups that follow $1 in that environment.
install_groups() {
  local environment=$1
  shift
  local install=(.venv/bin/uv pip install --python "$environment" "${@/#/--group=}")
  if ! "${install[@]}" --quiet --offline 2>/dev/null; then
    say "Installing Python packages for: $*"
    "${install[@]}"
  fi
}

# Prints what uv takes for Python $1, which is a version such as 3.12. Without micromamba, uv
# finds that Python or downloads it.
provide_python() {
  local prefix=$shared_cache/python-$1
  if ! command -v micromamba >/dev/null; then
    echo "$1"
    return
  fi
  [[ -x $prefix/bin/python ]] ||
    micromamba create --quiet --yes -p "$prefix" -c conda-forge "python=$1" >&2 ||
    die "conda-forge did not give Python $1."
  echo "$prefix/bin/python"
}

# The build folder --------------------------------------------------------------------------

# Configures build/ unless it already has these settings, and points .venv at its package.
configure() {
  local settings=("${cmake_settings[@]}" "Python_EXECUTABLE=$PWD/.venv/bin/python")
  local stamp=build/dev-settings.txt fresh=() site
  site=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  # The stand-in drivers need the vendors' headers, and the tests' Triton has both.
  if [[ -d $site/triton/backends ]]; then
    settings+=("TORCH_ROOT=$site/torch")
    settings+=("NORMC_CUDA_HEADERS=$site/triton/backends/nvidia/include")
    settings+=("NORMC_HIP_HEADERS=$site/triton/backends/amd/include")
  fi
  if [[ ! -f build/build.ninja || $(cat "$stamp" 2>/dev/null) != "${settings[*]}" ]]; then
    # CMake keeps what it found with the earlier compiler and LLVM unless told to forget it.
    [[ ! -f $stamp ]] || fresh=(--fresh)
    say "Configuring build/"
    cmake "${fresh[@]}" -S . -B build -G Ninja --log-level=WARNING "${settings[@]/#/-D}" ||
      die_with_requirements "CMake could not configure the build; its reason is above."
    echo "${settings[*]}" >"$stamp"
  fi
  expose_package build "$site"
}

# Lets the environment whose packages are in $2 import the package of the build folder $1, and
# find its backend for torch.compile, as it would a wheel's.
expose_package() {
  local metadata=$1/python/normc_checkout-0.dist-info
  echo "$PWD/$1/python" >"$2/normc.pth"
  mkdir -p "$metadata"
  printf 'Metadata-Version: 2.1\nName: normc-checkout\nVersion: 0\n' >"$metadata/METADATA"
  sed -n '/^\[project.entry-points\./,/^$/{s/project.entry-points.//;s/"//g;p}' pyproject.toml \
    >"$metadata/entry_points.txt"
}

# Configures the folder $1 with the other arguments. Sanitized builds stay out of build/, so that
# clang-tidy finds each source once there.
configure_sanitized() {
  apt_install libclang-rt-22-dev
  local library sanitizer_folder
  library=$(compgen -G "$("$llvm/bin/clang" --print-resource-dir)/lib/*/libclang_rt.fuzzer*.a") ||
    die "$llvm has no sanitizers. On Debian and Ubuntu their package is libclang-rt-22-dev."
  sanitizer_folder=$(dirname "${library%%$'\n'*}")
  cmake -S . -B "$1" -G Ninja --log-level=WARNING "${cmake_settings[@]/#/-D}" \
    "-DPython_EXECUTABLE=$PWD/.venv/bin/python" "-DCMAKE_BUILD_RPATH=$sanitizer_folder" "${@:2}" ||
    die_with_requirements "CMake could not configure $1/; its reason is above."
}

# Gives build-$1/ an environment with Python $2 and the dependency group $1, and configures it. It
# lies as deep as build/ and gets the same flags, so ccache serves both.
setup_end() {
  local folder=build-$1 python
  if [[ ! -x $folder/venv/bin/python ]]; then
    python=$(provide_python "$2")
    .venv/bin/uv venv --quiet --clear --python "$python" "$folder/venv"
  fi
  install_groups "$folder/venv" "$1"
  cmake -S . -B "$folder" -G Ninja --log-level=WARNING "${cmake_settings[@]/#/-D}" \
    "-DPython_EXECUTABLE=$PWD/$folder/venv/bin/python" -DNORMC_BUILD_TESTS=OFF ||
    die_with_requirements "CMake could not configure $folder/; its reason is above."
  expose_package "$folder" "$folder/venv/lib/python$2/site-packages"
}
