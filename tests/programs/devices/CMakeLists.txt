# Programs for tests/e2e/test_{opencl,cuda,nvtx}.py. A test whose program could not be built is skipped.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_compile_options(-O0 -g)

find_package(OpenCL QUIET)
if(OpenCL_FOUND AND MEMTALLY_OPENCL_INCLUDE_DIR)
  add_executable(opencl_scenarios opencl_scenarios.cpp)
  target_link_libraries(opencl_scenarios PRIVATE OpenCL::OpenCL memtally::memtally)
  add_executable(opencl_by_dlopen opencl_by_dlopen.cpp)
  target_include_directories(opencl_by_dlopen SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_link_libraries(opencl_by_dlopen PRIVATE ${CMAKE_DL_LIBS})
endif()

if(MEMTALLY_NVTX_INCLUDE_DIR)
  add_library(nvtx_library SHARED nvtx_library.cpp)
  target_include_directories(nvtx_library SYSTEM PUBLIC ${MEMTALLY_NVTX_INCLUDE_DIR})
  target_link_libraries(nvtx_library PUBLIC ${CMAKE_DL_LIBS})
  add_executable(nvtx_ranges nvtx_ranges.cpp)
  target_link_libraries(nvtx_ranges PRIVATE nvtx_library Threads::Threads)
endif()

# The double hands the real parser its records, so it needs the library that goes with the headers.
if(TARGET memtally_cupti_headers)
  get_target_property(cuda_major memtally_cupti_headers CUDA_MAJOR)
  find_file(MEMTALLY_REAL_CUPTI libcupti.so.${cuda_major} PATHS ${MEMTALLY_CUPTI_INCLUDE_DIR}/..
            PATH_SUFFIXES lib64 lib NO_DEFAULT_PATH)
endif()
if(TARGET memtally_cupti_headers AND MEMTALLY_NVTX_INCLUDE_DIR AND MEMTALLY_REAL_CUPTI)
  add_library(cupti_double SHARED cupti_double.cpp)
  set_target_properties(cupti_double PROPERTIES OUTPUT_NAME cupti SOVERSION ${cuda_major}
                        LIBRARY_OUTPUT_DIRECTORY double)
  target_compile_definitions(cupti_double PRIVATE REAL_CUPTI="${MEMTALLY_REAL_CUPTI}")
  target_link_libraries(cupti_double PRIVATE memtally_cupti_headers Threads::Threads ${CMAKE_DL_LIBS})

  add_library(cuda_double SHARED cuda_double.cpp)
  set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY double)
  target_link_libraries(cuda_double PRIVATE memtally_cupti_headers)

  add_library(stream_recorder MODULE gpu/stream_recorder.cpp)
  target_link_libraries(stream_recorder PRIVATE memtally_cupti_headers cupti_double)

  add_library(rival_profiler MODULE rival_profiler.cpp)
  target_link_libraries(rival_profiler PRIVATE memtally_cupti_headers cupti_double ${CMAKE_DL_LIBS})

  add_library(cuda_framework MODULE cuda_framework.cpp)
  target_link_libraries(cuda_framework PRIVATE memtally_cupti_headers ${CMAKE_DL_LIBS})

  add_library(standin_bridge MODULE standin_bridge.cpp)
  target_link_libraries(standin_bridge PRIVATE memtally_cupti_headers ${CMAKE_DL_LIBS})

  add_executable(cuda_scenarios cuda_scenarios.cpp)
  target_include_directories(cuda_scenarios SYSTEM PRIVATE ${MEMTALLY_NVTX_INCLUDE_DIR})
  target_include_directories(cuda_scenarios PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(cuda_scenarios PRIVATE memtally_cupti_headers Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(cuda_scenarios cupti_double cuda_double cuda_framework rival_profiler stream_recorder)
endif()
