memtally_unit_test(report memtally_report)
target_sources(report_test PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/size.cpp)
