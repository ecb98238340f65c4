memtally_unit_test(capture memtally_capture)
target_compile_definitions(capture_test PRIVATE MEMTALLY_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
