# The preloaded library. It is a guest in other people's programs: it needs libc alone and exports only its hooks.
memtally_sources(sources)
add_library(memtally_probe MODULE ${sources})
set_target_properties(memtally_probe PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${memtally_probe_dir}
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(memtally_probe PRIVATE ${PROJECT_SOURCE_DIR}/src)
# The fast paths rely on tail calls, whatever the build type. Aligned, each fits one cache line.
target_compile_options(memtally_probe PRIVATE -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics
                       -fasynchronous-unwind-tables -ftls-model=initial-exec -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS
                       -fsized-deallocation -falign-functions=64 -fno-tree-vectorize -fno-tree-slp-vectorize)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(memtally_probe PRIVATE -mprfchw)
endif()
target_link_libraries(memtally_probe PRIVATE memtally_wire memtally_unwind Threads::Threads ${CMAKE_DL_LIBS}
                      -nodefaultlibs gcc_eh gcc c)
target_link_options(memtally_probe PRIVATE LINKER:-z,now,-z,nodelete,-z,defs,--exclude-libs,ALL,--hash-style=gnu,--as-needed,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map)

# Where the adapters look for CUDA's headers. conda-forge keeps them under targets/.
set(cuda_toolkit HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
    PATH_SUFFIXES include extras/CUPTI/include targets/x86_64-linux/include targets/sbsa-linux/include)
foreach(optional cuda nvtx opencl)
  add_subdirectory(adapters/${optional})
endforeach()

install(TARGETS memtally_probe LIBRARY DESTINATION ${memtally_probe_dir} COMPONENT tool)
