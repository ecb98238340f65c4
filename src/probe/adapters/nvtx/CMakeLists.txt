find_path(MEMTALLY_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h ${cuda_toolkit} DOC "The headers of NVTX 3")
memtally_optional_part(wanted MEMTALLY_WITH_NVTX MEMTALLY_NVTX_INCLUDE_DIR "NVTX recording"
                       "nvtx3/nvToolsExt.h (set CUDA_HOME)")
if(wanted)
  target_sources(memtally_probe PRIVATE names.cpp ranges.cpp)
  target_include_directories(memtally_probe SYSTEM PRIVATE ${MEMTALLY_NVTX_INCLUDE_DIR})
else()
  target_sources(memtally_probe PRIVATE left_out.cpp)
endif()
