pkg_check_modules(LIBUNWIND REQUIRED IMPORTED_TARGET libunwind)
add_executable(memtally-bench-library library_bench.cpp)
target_link_libraries(memtally-bench-library PRIVATE memtally::memtally benchmark::benchmark PkgConfig::LIBUNWIND)
