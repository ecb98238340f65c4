# Only headers are needed: libcupti is found when a program starts CUDA.
set(toolkit HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda)
find_path(MEMTALLY_CUDA_INCLUDE_DIR cuda.h ${toolkit} PATH_SUFFIXES include DOC "The CUDA toolkit's headers")
find_path(MEMTALLY_CUPTI_INCLUDE_DIR cupti_activity.h ${toolkit} PATH_SUFFIXES include extras/CUPTI/include
          DOC "CUPTI's headers")
if(MEMTALLY_CUDA_INCLUDE_DIR AND MEMTALLY_CUPTI_INCLUDE_DIR)
  file(STRINGS ${MEMTALLY_CUDA_INCLUDE_DIR}/cuda.h recent_enough REGEX "^#define CUDA_VERSION 1[2-9][0-9][0-9][0-9]")
endif()

if(recent_enough)
  add_library(memtally_cupti_headers INTERFACE)
  string(REGEX MATCH "1[2-9]" major "${recent_enough}")
  set_target_properties(memtally_cupti_headers PROPERTIES CUDA_MAJOR ${major})
  target_include_directories(memtally_cupti_headers SYSTEM INTERFACE ${MEMTALLY_CUDA_INCLUDE_DIR}
                                                                     ${MEMTALLY_CUPTI_INCLUDE_DIR})
  target_sources(memtally_probe PRIVATE activity.cpp callbacks.cpp cupti_library.cpp handover.cpp injection.cpp)
  target_link_libraries(memtally_probe PRIVATE memtally_cupti_headers)
else()
  message(STATUS "Leaving out CUDA recording: the headers of CUDA 12 or later and CUPTI were not found (set CUDA_HOME)")
  target_sources(memtally_probe PRIVATE left_out.cpp)
endif()
