# Names every missing build dependency at once, with the command that installs them.

# conda-forge's compilers bring a C library of their own, so the system's headers and libraries do not suit them.
set(memtally_conda_compiler OFF)
if(PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES MATCHES "-conda-linux-gnu/sysroot")
  set(memtally_conda_compiler ON)
  if(NOT CMAKE_FIND_ROOT_PATH)
    list(APPEND CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
  endif()
endif()

if(MEMTALLY_BUILD_TOOL)
  option(MEMTALLY_DOWNLOAD_PROTOZERO "Download protozero's headers instead of looking for them"
         ${memtally_conda_compiler})
  option(MEMTALLY_DOWNLOAD_LIBIBERTY "Download libiberty's demangler for Rust instead of looking for it"
         ${memtally_conda_compiler})
endif()
if(MEMTALLY_BUILD_TOOL AND MEMTALLY_DOWNLOAD_LIBIBERTY)
  include(FetchContent)
  FetchContent_Declare(libiberty
    URL http://deb.debian.org/debian/pool/main/libi/libiberty/libiberty_20250315.orig.tar.xz
    URL_HASH SHA256=5b510b5e0918dcb00a748900103365a00411855f202089ff81dc5ef99d8beeaa
    SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(libiberty)
  # That one file may be linked into any program, which is not so for libiberty's table of characters.
  add_library(memtally_rust_demangle STATIC ${libiberty_SOURCE_DIR}/libiberty/rust-demangle.c)
  target_include_directories(memtally_rust_demangle PRIVATE ${libiberty_SOURCE_DIR}/include)
  target_compile_definitions(memtally_rust_demangle PRIVATE HAVE_STRING_H HAVE_DECL_BASENAME SAFE_CTYPE_H
                             ISALNUM=isalnum ISDIGIT=isdigit ISLOWER=islower ISUPPER=isupper)
  target_compile_options(memtally_rust_demangle PRIVATE -w -includectype.h)
  set(MEMTALLY_IBERTY_LIBRARY memtally_rust_demangle)
endif()
if(MEMTALLY_BUILD_TOOL AND MEMTALLY_DOWNLOAD_PROTOZERO)
  include(FetchContent)
  # SOURCE_SUBDIR names a folder with no CMakeLists.txt, so that protozero's own build is not added to ours.
  FetchContent_Declare(protozero
    URL http://deb.debian.org/debian/pool/main/p/protozero/protozero_1.8.1.orig.tar.gz
    URL_HASH SHA256=6c7a896f1dc08435e8cd4f3780ff688cd0bfce6890599b755f6f3cb36398dc25
    SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(protozero)
  set(PROTOZERO_INCLUDE_DIR ${protozero_SOURCE_DIR}/include)
endif()

set(memtally_missing_packages "")

# memtally_expect(PACKAGE FILE [DIRECTORY...]): FILE is a header, or lies in one of the directories.
function(memtally_expect package file)
  find_file(found ${file} PATHS ${ARGN} NO_CACHE)
  if(NOT found)
    set(memtally_missing_packages ${memtally_missing_packages} ${package} PARENT_SCOPE)
  endif()
endfunction()

memtally_expect(libabsl-dev absl/container/flat_hash_map.h)
memtally_expect(libfmt-dev fmt/core.h)
memtally_expect(libdw-dev elfutils/libdw.h)
memtally_expect(zlib1g-dev zlib.h)
if(MEMTALLY_BUILD_TOOL)
  memtally_expect(libsqlite3-dev sqlite3.h)
  memtally_expect(libcli11-dev CLI/CLI.hpp)
  memtally_expect(nlohmann-json3-dev nlohmann/json.hpp)
  if(NOT PROTOZERO_INCLUDE_DIR)
    memtally_expect(libprotozero-dev protozero/pbf_writer.hpp)
  endif()
  find_library(MEMTALLY_IBERTY_LIBRARY iberty)
  if(NOT MEMTALLY_IBERTY_LIBRARY)
    list(APPEND memtally_missing_packages libiberty-dev)
  endif()
  find_file(MEMTALLY_D3 NAMES share/nodejs/d3/dist/d3.min.js lib/node_modules/d3/package.json
            DOC "d3, version 5: its d3.min.js, or the package.json of its npm package")
  if(NOT MEMTALLY_D3)
    list(APPEND memtally_missing_packages node-d3)
  endif()
endif()

if(memtally_missing_packages)
  list(JOIN memtally_missing_packages " " packages)
  message(FATAL_ERROR "memtally needs packages that are not installed. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${packages}\n"
                      "If they are installed in an unusual place, add it to CMAKE_PREFIX_PATH. "
                      "Without root, use environment.yml (see docs/install.md).")
endif()
