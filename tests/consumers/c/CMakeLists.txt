# A project of somebody else's that has no C++ in it. tests/e2e/test_library.py builds it.
cmake_minimum_required(VERSION 3.25)
project(c_consumer C)

find_package(memtally 0.1 REQUIRED)

add_executable(instrumented instrumented.c)
target_link_libraries(instrumented PRIVATE memtally::memtally)
target_compile_options(instrumented PRIVATE -g1)
