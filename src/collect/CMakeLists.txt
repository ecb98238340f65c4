memtally_part(collect memtally_accounting memtally_wire memtally_symbols memtally_capture memtally_holders
              ${MEMTALLY_IBERTY_LIBRARY} ${CMAKE_DL_LIBS} rt)
# Loading two fields at once, just after they were stored one by one, stalls the processor.
target_compile_options(memtally_collect PRIVATE -fno-tree-slp-vectorize)
target_compile_definitions(memtally_collect PRIVATE MEMTALLY_PROBE_DIR="${memtally_probe_dir}")
