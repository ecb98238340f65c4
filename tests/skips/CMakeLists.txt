add_library(strict_skips OBJECT strict_skips.cpp)
target_link_libraries(strict_skips PRIVATE GTest::gtest)
target_compile_definitions(strict_skips PRIVATE ALLOWED_SKIPS="${PROJECT_SOURCE_DIR}/tests/allowed_skips.txt")

# Every unit test gets it, once all of them have been defined.
function(memtally_link_strict_skips)
  get_target_property(tests unit_tests MANUALLY_ADDED_DEPENDENCIES)
  foreach(test IN LISTS tests)
    target_link_libraries(${test} PRIVATE strict_skips)
  endforeach()
endfunction()
cmake_language(DEFER DIRECTORY .. CALL memtally_link_strict_skips)
