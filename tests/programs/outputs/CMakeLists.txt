# The program that tests/e2e/test_{exports,html,top}.py record.
add_executable(annotated annotated.cpp)
set_target_properties(annotated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(annotated PRIVATE -O0 -g)
target_link_libraries(annotated PRIVATE memtally::memtally)
