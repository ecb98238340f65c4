find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)
include(GoogleTest)

add_custom_target(unit_tests)

# memtally_unit_test(NAME [DEPENDENCY...]): the GoogleTest program NAME_test, made of the calling folder's sources.
function(memtally_unit_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
  # Optimising test bodies would double the build time. Tests that need it ask for it.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE GTest::gmock_main ${RAPIDCHECK_LIBRARY} ${ARGN})
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST
                       PROPERTIES TIMEOUT 120 ENVIRONMENT "RC_PARAMS=seed=1")
  add_dependencies(unit_tests ${name}_test)
endfunction()

memtally_add_subfolders()
