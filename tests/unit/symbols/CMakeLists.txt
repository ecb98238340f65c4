memtally_unit_test(symbols memtally_symbols)
target_compile_definitions(symbols_test PRIVATE SPECIMEN="${CMAKE_CURRENT_SOURCE_DIR}/specimen/specimen.cpp")
