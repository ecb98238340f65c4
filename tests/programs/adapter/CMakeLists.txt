# What tests/e2e/test_new_adapter.py needs: a library with an allocator, a program that leaks in it, and a probe that
# is made of the real one's objects and one more adapter.
add_library(arena SHARED arena.c)
add_executable(arena_leak arena_leak.c)
set_target_properties(arena_leak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(arena_leak PRIVATE -O0 -g)
target_link_libraries(arena_leak PRIVATE arena)

add_library(arena_probe MODULE arena_adapter.cpp $<TARGET_OBJECTS:memtally_probe>)
foreach(property COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_LIBRARIES LINK_OPTIONS CXX_VISIBILITY_PRESET
                 VISIBILITY_INLINES_HIDDEN)
  get_target_property(value memtally_probe ${property})
  set_target_properties(arena_probe PROPERTIES ${property} "${value}")
endforeach()
add_dependencies(arena_probe memtally_probe)
