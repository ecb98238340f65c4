memtally_part(unwind)
# The probe links this too: it runs inside malloc, without libstdc++.
target_compile_options(memtally_unwind PRIVATE -O2 -fno-exceptions -fno-rtti -fvisibility=hidden
                                               -fasynchronous-unwind-tables)
# Loading two fields at once, just after they were stored one by one, stalls the processor.
target_compile_options(memtally_unwind PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize)
