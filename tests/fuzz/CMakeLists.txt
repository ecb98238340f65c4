# libFuzzer targets, which the asan preset builds. CTest replays a short seeded run of each.
if(NOT CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  return()
endif()

set(capture_fuzzer_options -seed_inputs=${PROJECT_SOURCE_DIR}/tests/fixtures/format-1.db)

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
  target_link_libraries(${name} PRIVATE memtally_collect memtally_report memtally_unwind -fsanitize=fuzzer)
  add_test(NAME ${name} COMMAND ${name} -seed=1 -runs=200000 -max_total_time=5 -timeout=60 ${${name}_options})
  add_dependencies(unit_tests ${name})
endforeach()
target_sources(sizes_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/size.cpp)
