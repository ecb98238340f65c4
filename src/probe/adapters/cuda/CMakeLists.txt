# Only headers are needed: libcupti is found when a program starts CUDA.
find_path(MEMTALLY_CUDA_INCLUDE_DIR cuda.h ${cuda_toolkit} DOC "The CUDA toolkit's headers")
find_path(MEMTALLY_CUPTI_INCLUDE_DIR cupti_activity.h ${cuda_toolkit} DOC "CUPTI's headers")
if(MEMTALLY_CUDA_INCLUDE_DIR AND MEMTALLY_CUPTI_INCLUDE_DIR)
  file(STRINGS ${MEMTALLY_CUDA_INCLUDE_DIR}/cuda.h recent_enough REGEX "^#define CUDA_VERSION 1[2-9][0-9][0-9][0-9]")
endif()

memtally_optional_part(wanted MEMTALLY_WITH_CUDA recent_enough "CUDA recording"
                       "the headers of CUDA 12 or later and of CUPTI (set CUDA_HOME)")
if(wanted)
  add_library(memtally_cupti_headers INTERFACE)
  string(REGEX MATCH "1[2-9]" major "${recent_enough}")
  set_target_properties(memtally_cupti_headers PROPERTIES CUDA_MAJOR ${major})
  target_include_directories(memtally_cupti_headers SYSTEM INTERFACE ${MEMTALLY_CUDA_INCLUDE_DIR}
                                                                     ${MEMTALLY_CUPTI_INCLUDE_DIR})
  target_sources(memtally_probe PRIVATE activity.cpp callbacks.cpp cupti_library.cpp devices.cpp flusher.cpp
                                        handover.cpp injection.cpp own_heap.cpp)
  target_link_libraries(memtally_probe PRIVATE memtally_cupti_headers)
else()
  target_sources(memtally_probe PRIVATE left_out.cpp)
endif()
