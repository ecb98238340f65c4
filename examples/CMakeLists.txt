get_target_property(pool_definitions memtally::pool INTERFACE_COMPILE_DEFINITIONS)
if(NOT MEMTALLY_HAS_OPENCL IN_LIST pool_definitions)
  message(STATUS "Leaving out memtally-example-runtime: it needs the pool's OpenClDevice")
  return()
endif()

find_package(OpenCL 1.2 REQUIRED)
add_executable(memtally-example-runtime runtime/main.cpp runtime/device_runtime.cpp)
target_link_libraries(memtally-example-runtime PRIVATE memtally::pool OpenCL::OpenCL)
target_compile_definitions(memtally-example-runtime PRIVATE CL_TARGET_OPENCL_VERSION=120)
# So that its stacks have files and lines.
target_compile_options(memtally-example-runtime PRIVATE -g1)
