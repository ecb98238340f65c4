memtally_unit_test(reports memtally_report)
target_sources(reports_test PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/size.cpp)
