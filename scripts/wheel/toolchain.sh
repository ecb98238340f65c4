# shellcheck shell=bash
# The compilers and libraries that a wheel is built with. scripts/build-wheel sources this from the root.
#
# A toolchain is a folder for one processor:
#   tools/          What runs during the build: conda-forge's GCC, with glibc 2.28 as its sysroot, CMake and Python
#   libraries/      What the wheel links with, for the wheel's processor
#   headers/        Packages of which only headers or scripts are used, and that suit any processor
#   sources/        The libraries that are compiled here
#   notices/        The licences and recipes of the packages in libraries/ and headers/
#   old-libstdc++/  See old_libstdcxx

conda_packages() { micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"; }

# unpack NAME FILE SHA256: a release's own tarball, as Debian's archive keeps it, into sources/NAME.
unpack() {
  local folder=$toolchain/sources/$1
  mkdir -p "$folder"
  curl --fail --silent --show-error --location --retry 3 --output "$folder.tar" \
    "http://deb.debian.org/debian/pool/main/$2"
  sha256sum --check --quiet <<<"$3  $folder.tar"
  tar --extract --no-same-owner --file "$folder.tar" --directory "$folder" --strip-components 1
  rm "$folder.tar"
}

# static_library NAME [CMAKE_OPTION...]: builds sources/NAME into libraries/.
static_library() {
  local folder=$toolchain/sources/$1
  cmake -S "$folder" -B "$folder/build" -G Ninja --log-level=ERROR -Wno-deprecated -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_PREFIX="$libraries" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_CXX_STANDARD=20 \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON "${@:2}"
  cmake --build "$folder/build" --parallel "$(nproc)" --target install >/dev/null
}

build_elfutils() (
  cd "$toolchain/sources/elfutils" || exit
  ./configure --quiet --host="$triplet" --prefix="$libraries" --disable-{,lib}debuginfod --disable-nls \
    --disable-demangler --disable-dependency-tracking --with-zstd --without-{bzlib,lzma} CFLAGS="-O2 -w" \
    CPPFLAGS="-I$libraries/include" LDFLAGS="-L$libraries/lib -Wl,-rpath-link,$libraries/lib"
  make --silent --jobs "$(nproc)" install SUBDIRS="lib libelf libcpu backends libebl libdwelf libdwfl libdw" >/dev/null
)

# A C++ library must share the program's libstdc++: exceptions and a replaced operator new go wrong between two
# copies. But that may be as old as GCC 8's. So -lstdc++ is led first to a stub, which has only the symbols that
# manylinux_2_28 allows, and then to libstdc++.a for the few newer functions. Red Hat's toolsets work in this way.
old_libstdcxx() (
  mkdir "$toolchain/old-libstdc++"
  cd "$toolchain/old-libstdc++" || exit
  "$triplet-readelf" --wide --dyn-syms "$("$triplet-g++" -print-file-name=libstdc++.so.6)" |
    awk '$7 != "UND" && split($8, name, "@@") == 2 &&
         name[2] ~ /^(GLIBCXX_3\.4(\.(1?[0-9]|2[0-4]))?|CXXABI_1\.3(\.([0-9]|1[01]))?)$/ {
           printf($4 == "FUNC" ? "void %s(void) {}\n" : $4 == "TLS" ? "__thread char %s;\n" : "char %s;\n", name[1])
           symbols[name[2]] = symbols[name[2]] name[1] ";"
         }
         END { for (version in symbols) print version " {" symbols[version] "};" >"stub.map" }' >stub.c
  "$triplet-gcc" -w -shared -fPIC -nostdlib stub.c -Wl,--version-script=stub.map,-soname,libstdc++.so.6 -o stub.so
  # The archive's forms of these two would bring a second std::cout and a second handler for std::terminate.
  "$triplet-g++" -O2 -fPIC -c -x c++ - -o stateless.o <<END
#include <cxxabi.h>
#include <exception>
namespace std { void ios_base_library_init() {} }
extern "C" void __cxa_call_terminate(void* thrown) noexcept {
  if (thrown) abi::__cxa_begin_catch(thrown);
  std::terminate();
}
END
  echo "INPUT(stateless.o stub.so -l:libstdc++.a)" >libstdc++.so
)

# These lie only in micromamba's cache, which the user may clear.
keep_notices() {
  local record name folder
  for record in "$toolchain"/{libraries,headers}/conda-meta/*.json; do
    read -r name folder < <(python -c 'import json, sys; package = json.load(sys.stdin)
print(package["name"], package["extracted_package_dir"])' <"$record")
    mkdir -p "$toolchain/notices"
    cp --recursive "$folder/info" "$toolchain/notices/$name"
  done
}

make_toolchain() {
  local arch=$1 platform=linux-${1/x86_/}
  conda_packages "$toolchain/tools" "gxx_impl_$platform=14.3" "sysroot_$platform=2.28" cmake=3.31 ninja make m4 \
    python=3.12 pip wheel scikit-build-core=0.12 auditwheel=6.6 patchelf=0.17.2
  conda_packages "$toolchain/headers" --no-deps --platform linux-64 cli11=2.5 nlohmann_json=3.12 d3=5 opencl-headers \
    cuda-{cupti-dev,nvtx-dev,{cudart,crt}-dev_linux-64}=13.2
  cat >"$CMAKE_TOOLCHAIN_FILE" <<END
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR $arch)
set(CMAKE_C_COMPILER "$toolchain/tools/bin/$triplet-gcc")
set(CMAKE_CXX_COMPILER "$toolchain/tools/bin/$triplet-g++")
set(CMAKE_FIND_ROOT_PATH "$libraries" "$toolchain/headers")
set(CMAKE_PREFIX_PATH "$libraries" "$toolchain/headers")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
END

  # conda-forge's shared C++ libraries need its own, new libstdc++, so those are linked statically. Its builds of
  # SQLite that are named here are those without ICU. The source of elfutils is also wanted for its licences.
  unpack elfutils e/elfutils/elfutils_0.192.orig.tar.bz2 616099beae24aba11f9b63d86ca6cc8d566d968b802391334c91df54eab416b4
  if [[ $arch == x86_64 ]]; then
    conda_packages "$libraries" --no-deps --platform "$platform" {lib,}zlib=1.3 zstd=1.5 'libsqlite=3.53.4=h0737f62*' \
      elfutils=0.192 liblzma bzip2 libabseil-static=20220623
  else
    conda_packages "$libraries" --no-deps --platform "$platform" {lib,}zlib=1.3 zstd=1.5 'libsqlite=3.52.0=h022381a*'
    build_elfutils
    unpack abseil a/abseil/abseil_20240722.0.orig.tar.gz df6d1f5ef540725f3851201176a60486aab332410788465c9877910bb471c34a
    static_library abseil -DABSL_PROPAGATE_CXX_STD=ON
  fi
  unpack fmt f/fmtlib/fmtlib_10.1.1+ds1.orig.tar.gz 7000f214d2628f04174822f8048c573f1608194408d7931121595a03f1c18a17
  static_library fmt -DFMT_DOC=OFF -DFMT_TEST=OFF
  old_libstdcxx
  keep_notices
}

# use_toolchain ARCH: makes the toolchain unless this very file has made it, and sets the environment up for it.
# The toolchain is locked until the script ends.
use_toolchain() {
  local cache=${XDG_CACHE_HOME:-$HOME/.cache}/memtally lock
  toolchain=$cache/wheel-$1
  libraries=$toolchain/libraries
  triplet=$1-conda-linux-gnu
  # Settings for other builds must not reach this one.
  unset CC CXX {C,CPP,CXX,LD}FLAGS CPATH {C,CPLUS}_INCLUDE_PATH {,LD_}LIBRARY_PATH CMAKE_{ARGS,PREFIX_PATH} \
    CUDA_{HOME,PATH} PYTHON{HOME,PATH}
  export PATH=$toolchain/tools/bin:$PATH CMAKE_TOOLCHAIN_FILE=$toolchain/toolchain.cmake PYTHONNOUSERSITE=1

  mkdir -p "$cache"
  exec {lock}>"$toolchain.lock"
  flock "$lock"
  cmp --silent "${BASH_SOURCE[0]}" "$toolchain/recipe" && return
  if ! command -v micromamba >/dev/null; then
    echo "The wheel's compilers come from conda-forge. Install micromamba, which needs no root."
    exit 1
  fi
  echo "Making a toolchain in $toolchain"
  rm -rf "$toolchain"
  make_toolchain "$1"
  cp "${BASH_SOURCE[0]}" "$toolchain/recipe"
}
