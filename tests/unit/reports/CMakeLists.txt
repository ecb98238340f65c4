memtally_unit_test(reports memtally_report)
target_sources(reports_test PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/size.cpp)
target_compile_definitions(reports_test PRIVATE MEMTALLY_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
