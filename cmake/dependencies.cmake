# Names every missing build dependency at once, with the command that installs them.

set(memtally_missing_packages "")

# memtally_expect(PACKAGE FILE [DIRECTORY...]): FILE is a header, or lies in one of the directories.
function(memtally_expect package file)
  find_file(found ${file} PATHS ${ARGN} NO_CACHE)
  if(NOT found)
    set(memtally_missing_packages ${memtally_missing_packages} ${package} PARENT_SCOPE)
  endif()
endfunction()

find_package(PkgConfig QUIET)
if(NOT PkgConfig_FOUND)
  list(APPEND memtally_missing_packages pkg-config)
endif()
memtally_expect(libabsl-dev absl/container/flat_hash_map.h)
memtally_expect(libfmt-dev fmt/core.h)
memtally_expect(libdw-dev elfutils/libdw.h)
memtally_expect(zlib1g-dev zlib.h)
if(MEMTALLY_BUILD_TOOL)
  memtally_expect(libsqlite3-dev sqlite3.h)
  memtally_expect(libcli11-dev CLI/CLI.hpp)
  memtally_expect(nlohmann-json3-dev nlohmann/json.hpp)
  memtally_expect(libprotozero-dev protozero/pbf_writer.hpp)
  if(NOT MEMTALLY_D3)
    memtally_expect(node-d3 nodejs/d3/dist/d3.min.js /usr/share)
  endif()
endif()

if(memtally_missing_packages)
  list(JOIN memtally_missing_packages " " packages)
  message(FATAL_ERROR "memtally needs packages that are not installed. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${packages}\n"
                      "If they are installed in an unusual place, add it to CMAKE_PREFIX_PATH.")
endif()
