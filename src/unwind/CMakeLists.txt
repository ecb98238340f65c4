memtally_part(unwind)
# The probe links this too: it runs inside malloc, without libstdc++.
target_compile_options(memtally_unwind PRIVATE -O2 -fno-exceptions -fno-rtti -fvisibility=hidden
                                               -fasynchronous-unwind-tables)
