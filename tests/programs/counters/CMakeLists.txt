# Programs for tests/e2e/test_counters.py.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(counting counting.cpp)
target_link_libraries(counting PRIVATE memtally::memtally)

add_executable(armnn_list armnn_list.cpp)
target_link_libraries(armnn_list PRIVATE memtally_collect)

if(TARGET memtally::metrics)
  add_executable(serve_metrics serve_metrics.cpp)
  target_link_libraries(serve_metrics PRIVATE memtally::metrics)
endif()
