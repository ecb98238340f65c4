foreach(name resident faults patterns family)
  add_executable(scenario_${name} ${name}.c)
  set_target_properties(scenario_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs/scenarios)
  target_link_libraries(scenario_${name} PRIVATE Threads::Threads)
endforeach()
