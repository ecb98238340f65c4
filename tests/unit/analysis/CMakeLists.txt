memtally_unit_test(analysis memtally_report)
target_compile_definitions(analysis_test PRIVATE MEMTALLY_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
