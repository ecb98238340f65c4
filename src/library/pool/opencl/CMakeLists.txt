find_package(OpenCL 1.2 QUIET)
memtally_optional_part(wanted MEMTALLY_WITH_OPENCL_DEVICE OpenCL_FOUND "the pool's OpenClDevice"
                       "OpenCL's headers and loader (ocl-icd-opencl-dev)")
if(wanted)
  target_sources(memtally_pool PRIVATE ${CMAKE_CURRENT_LIST_DIR}/opencl_device.cpp)
  target_link_libraries(memtally_pool PUBLIC OpenCL::OpenCL)
  target_compile_definitions(memtally_pool PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_compile_definitions(memtally_pool_api INTERFACE MEMTALLY_HAS_OPENCL)
endif()
