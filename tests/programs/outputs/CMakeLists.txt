# The programs that tests/e2e/test_{exports,heaps,html,spans,top}.py record.
foreach(name annotated heaps many_steps)
  add_executable(${name} ${name}.cpp)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${name} PRIVATE -O0 -g)
  target_link_libraries(${name} PRIVATE memtally::memtally)
endforeach()
