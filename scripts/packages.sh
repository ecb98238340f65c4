# shellcheck shell=bash
# What the scripts need from Debian 12 or 13 and PyPI, and how they get it. The others source this from the root.

# shellcheck disable=SC2034
{
  build_packages=(g++ cmake ninja-build pkg-config libabsl-dev libcli11-dev libdw-dev libfmt-dev libiberty-dev libsqlite3-dev
    nlohmann-json3-dev libprotozero-dev zlib1g-dev node-d3 ocl-icd-opencl-dev prometheus-cpp-dev
    libcivetweb-dev libcurl4-openssl-dev)
  demo_packages=(python3-numpy)
  test_packages=(python3-venv python3-numpy git sqlite3 valgrind clang libclang-rt-dev libgtest-dev libgmock-dev
    librapidcheck-dev libunwind-dev libjemalloc-dev libmimalloc-dev libgoogle-perftools-dev libarmnn-dev
    'libarmnn-cpuref-backend*' prometheus pocl-opencl-icd clpeak clblast-utils openmpi-bin chromium tmux dwz
    golang-go zsh fish musl-tools runsc bc dc bzip2 xz-utils curl file man-db groff-base less openssh-client openssl
    lsof universal-ctags redis-tools make patch perl)
  lint_packages=(python3-venv clang clang-format clang-tidy clang-tools shellcheck eslint libbenchmark-dev)
  wheel_test_packages=(python3-venv curl bzip2 g++ cmake ninja-build pkg-config bubblewrap musl-tools chromium)
  system_packages=(debootstrap qemu-system-arm cpio)
}

# A name may be a pattern, for a package that has its version in its name.
install_packages() {
  local package missing=() sudo=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. If something is missing, install your system's forms of: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query --show --showformat='<${db:Status-Status}>' "$package" 2>/dev/null) == *"<installed>"* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" \
    >/dev/null
}

# Puts the tools of tests/requirements.txt on PATH, from build/venv.
use_python_tools() {
  local venv=$PWD/build/venv
  if ! cmp --silent tests/requirements.txt "$venv/requirements.txt"; then
    echo "Installing the Python tools of tests/requirements.txt in build/venv" >&2
    /usr/bin/python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --requirement tests/requirements.txt
    cp tests/requirements.txt "$venv/"
  fi
  export PATH=$venv/bin:$PATH
}
