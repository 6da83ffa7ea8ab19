# shellcheck shell=bash disable=SC2154 # tools/dev and setup.sh set the variables
# Builds wheels for tools/dev, for this machine's processor or, on x86-64, for aarch64.

declare -A conda_platforms=([x86_64]=linux-64 [aarch64]=linux-aarch64)

# Installs the conda-forge packages that follow $1 in that folder, unless it has them.
conda_install() {
  [[ ! -f $1/complete ]] || return 0
  command -v micromamba >/dev/null ||
    die "a manylinux wheel needs micromamba on PATH, to get glibc 2.28 from conda-forge.
For a wheel that need only run on this machine, use: pip wheel ."
  say "Installing ${*:2}"
  rm -rf "$1"
  micromamba create --quiet --yes -p "$1" -c conda-forge "${@:2}"
  touch "$1/complete"
}

# Sets `sysroot` to a folder with glibc 2.28 and GCC's static libraries for the processor $1, and
# with patchelf for auditwheel.
setup_sysroot() {
  local platform=${conda_platforms[$1]}
  sysroot=$shared_cache/sysroot-2.28-gcc-14-$1
  conda_install "$sysroot" "sysroot_$platform=2.28" "libgcc-devel_$platform=14" \
    "libstdcxx-devel_$platform=14" patchelf
}

# Sets `arm_python` to the prefix of an aarch64 Python of the version $1.
setup_arm_python() {
  arm_python=$shared_cache/python-$1-aarch64
  CONDA_OVERRIDE_GLIBC=2.28 conda_install "$arm_python" --platform linux-aarch64 --no-pyc \
    "python=$1" libgomp libstdcxx
}

# Sets `arm_root` to a folder with Debian's arm64 builds of LLVM and the other libraries. apt
# keeps its lists there too, so the system does not learn of a second architecture.
setup_arm_root() {
  arm_root=$shared_cache/debian-arm64-llvm-$("$llvm/bin/llvm-config" --version)
  [[ ! -f $arm_root/complete ]] || return 0
  is_debian_12 ||
    die "a cross build needs Debian 12, for its arm64 packages. Elsewhere, build on aarch64."
  say "Unpacking Debian's arm64 LLVM"
  local state=$arm_root/apt file
  local apt=(
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$state"
    -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o Debug::NoLocking=true
  )
  rm -rf "$arm_root"
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  "${apt[@]}" update || true
  "${apt[@]}" install --yes --download-only --no-install-recommends libboost-context-dev \
    libcli11-dev liblld-22-dev libmlir-22-dev libstdc++-12-dev libzstd-dev llvm-22-dev \
    mlir-22-tools nlohmann-json3-dev zlib1g-dev
  for file in "$state"/archives/*.deb; do
    dpkg-deb --extract "$file" "$arm_root"
  done
  rm -rf "$state"
  # An absolute link would lead to this machine's own files.
  while IFS= read -r -d '' file; do
    ln -sfnr "$arm_root$(readlink "$file")" "$file"
  done < <(find "$arm_root" -type l -lname '/*' -print0)
  touch "$arm_root/complete"
}

# Adds to `cmake_settings` and `build_variables` what makes a wheel for aarch64, and for the
# version of the Python $1.
setup_cross_build() {
  local version
  version=$("$1" -c 'import sysconfig; print(sysconfig.get_python_version())')
  setup_arm_root
  setup_arm_python "$version"
  cmake_settings+=(
    "CMAKE_TOOLCHAIN_FILE=$root/tools/cmake/Aarch64.cmake"
    "CMAKE_SYSROOT=$arm_root"
    "MLIR_DIR=$arm_root/usr/lib/llvm-22/lib/cmake/mlir"
    "NORMC_TABLEGEN=$llvm/bin/mlir-tblgen"
    "Python_INCLUDE_DIR=$arm_python/include/python$version"
  )
  build_variables+=(
    _PYTHON_HOST_PLATFORM=linux-aarch64
    "SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-aarch64-linux-gnu.so"
  )
}

# Builds a wheel for the Python $1. With a processor in $2 it is a manylinux wheel, in dist/.
# Without, it is one for this machine, in build-wheel/dist/.
build_wheel() {
  local python=$1 arch=${2-} folder=build-wheel sysroot="" environment
  local build_variables=("CMAKE_BUILD_PARALLEL_LEVEL=$jobs")
  setup_toolchain
  setup_venv build
  [[ -z $arch ]] || setup_sysroot "$arch"

  # An isolated build would get new paths each time, and so start from nothing. Each
  # interpreter keeps an environment of build tools instead.
  environment=build-wheel/venv-$(realpath "$python" | cksum | cut -d' ' -f1)
  [[ -x $environment/bin/python ]] || .venv/bin/uv venv --quiet --python "$python" "$environment"
  install_groups "$environment" wheel
  if [[ -n $arch && $arch != "$(uname -m)" ]]; then
    folder=build-$arch
    setup_cross_build "$environment/bin/python"
  fi

  # build-wheel/ lies as deep as build/ and gets the same flags, so ccache serves both.
  say "Building the wheel"
  env "${build_variables[@]}" .venv/bin/uv build --wheel --no-build-isolation \
    --python "$environment" --out-dir "$folder/dist" --clear "-Cbuild-dir=$folder" \
    "${cmake_settings[@]/#/-Ccmake.define.}" "-Ccmake.define.NORMC_SYSROOT=$sysroot"
  [[ -n $arch ]] || return 0
  if compgen -G "$folder/dist/*-abi3-*.whl" >/dev/null; then
    "$environment/bin/abi3audit" --strict --summary "$folder"/dist/*.whl
  fi
  # auditwheel takes only this machine's tags by name. Left to choose, it may find that an older
  # glibc would do, but that is not tested.
  rm -rf "$folder/audited"
  PATH=$sysroot/bin:$PATH "$environment/bin/auditwheel" repair --only-plat \
    --wheel-dir "$folder/audited" "$folder"/dist/*.whl
  compgen -G "$folder/audited/*manylinux_2_2[0-8]_$arch.whl" >/dev/null ||
    die "the wheel in $folder/audited needs a glibc after 2.28."
  "$environment/bin/wheel" tags --remove --platform-tag "manylinux_2_28_$arch" "$folder"/audited/*.whl
  mkdir -p dist
  mv -v "$folder"/audited/*.whl dist/
}
