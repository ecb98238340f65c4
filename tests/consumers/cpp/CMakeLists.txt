# A project of somebody else's. tests/e2e/test_library.py builds it on an installed copy, and on the sources.
cmake_minimum_required(VERSION 3.25)
project(cpp_consumer CXX)

if(MEMTALLY_SOURCES)
  add_subdirectory(${MEMTALLY_SOURCES} memtally EXCLUDE_FROM_ALL)
else()
  find_package(memtally 0.1 REQUIRED COMPONENTS pool ${MORE_COMPONENTS})
endif()

add_executable(instrumented instrumented.cpp)
target_link_libraries(instrumented PRIVATE memtally::memtally)
target_compile_options(instrumented PRIVATE -g1)
