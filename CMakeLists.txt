cmake_minimum_required(VERSION 3.25)
project(memtally VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Memory and device profiler for numerical and ML programs")

option(MEMTALLY_BUILD_TOOL "Build the memtally command and its probe" ${PROJECT_IS_TOP_LEVEL})
option(MEMTALLY_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(MEMTALLY_BUILD_TESTS "Build the tests" OFF)
option(MEMTALLY_BUILD_BENCH "Build the benchmarks" OFF)
option(MEMTALLY_WERROR "Treat compiler warnings as errors" OFF)

# No source uses C++ modules, so CMake 3.28 and later need not look for them.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Where the probe lies under the prefix. A wheel cannot use lib/, because `pip install --target` drops that folder.
if(SKBUILD)
  set(memtally_probe_dir libexec/memtally)
else()
  set(memtally_probe_dir lib/memtally)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/optional.cmake)
include(cmake/parts.cmake)

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(fmt REQUIRED)

set(folders src/base src/accounting src/wire src/unwind src/symbols src/library)
if(MEMTALLY_BUILD_TOOL)
  list(APPEND folders src/probe src/capture src/holders src/collect src/analysis src/report src/cli python)
endif()
if(MEMTALLY_BUILD_EXAMPLES)
  list(APPEND folders examples)
endif()
if(MEMTALLY_BUILD_TESTS)
  enable_testing()
  list(APPEND folders tests)
endif()
if(MEMTALLY_BUILD_BENCH)
  list(APPEND folders bench)
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()

include(cmake/package.cmake)
