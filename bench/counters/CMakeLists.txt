pkg_check_modules(PROMETHEUS_CORE REQUIRED IMPORTED_TARGET prometheus-cpp-core)

add_executable(memtally-bench-counters counters_bench.cpp)
target_link_libraries(memtally-bench-counters
                      PRIVATE memtally::memtally benchmark::benchmark_main PkgConfig::PROMETHEUS_CORE)
