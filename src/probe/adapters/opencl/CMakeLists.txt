find_path(MEMTALLY_OPENCL_INCLUDE_DIR CL/cl_layer.h DOC "OpenCL's headers, from late 2020 or newer")
memtally_optional_part(wanted MEMTALLY_WITH_OPENCL MEMTALLY_OPENCL_INCLUDE_DIR "OpenCL recording"
                       "CL/cl_layer.h (opencl-c-headers)")
if(wanted)
  target_sources(memtally_probe PRIVATE commands.cpp layer.cpp memory.cpp queues.cpp)
  # The CUDA toolkit has a partial CL folder of its own, which would come before /usr/include. A link puts ours first.
  file(CREATE_LINK ${MEMTALLY_OPENCL_INCLUDE_DIR}/CL ${CMAKE_CURRENT_BINARY_DIR}/CL SYMBOLIC)
  target_include_directories(memtally_probe SYSTEM BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
else()
  target_sources(memtally_probe PRIVATE left_out.cpp)
endif()
