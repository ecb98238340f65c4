find_path(MEMTALLY_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
          PATH_SUFFIXES include DOC "The headers of NVTX 3")
if(MEMTALLY_NVTX_INCLUDE_DIR)
  target_sources(memtally_probe PRIVATE names.cpp ranges.cpp)
  target_include_directories(memtally_probe SYSTEM PRIVATE ${MEMTALLY_NVTX_INCLUDE_DIR})
else()
  message(STATUS "Leaving out NVTX recording: nvtx3/nvToolsExt.h was not found (set CUDA_HOME)")
  target_sources(memtally_probe PRIVATE left_out.cpp)
endif()
