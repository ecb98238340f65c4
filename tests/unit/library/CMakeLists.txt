memtally_unit_test(library memtally_pool)
# Live stacks are checked down to the line.
target_compile_options(library_test PRIVATE -g1)

# Two plugins with the same layout and different frames, to be loaded in turn at one address.
foreach(plugin first second)
  add_library(library_${plugin}_plugin MODULE plugin/plugin.c)
  set_target_properties(library_${plugin}_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(library_${plugin}_plugin PRIVATE -O1 -g0 -fomit-frame-pointer -fno-sanitize=all)
  target_compile_definitions(library_${plugin}_plugin PRIVATE INNER=${plugin}_inner
                                                              FRAME_BYTES=$<IF:$<STREQUAL:${plugin},first>,256,1024>)
  target_compile_definitions(library_test PRIVATE ${plugin}_PLUGIN="$<TARGET_FILE:library_${plugin}_plugin>")
  add_dependencies(library_test library_${plugin}_plugin)
endforeach()
