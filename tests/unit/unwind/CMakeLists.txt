memtally_unit_test(unwind memtally_unwind)
# The walker must meet optimised frames without frame pointers.
target_compile_options(unwind_test PRIVATE -O2 -fomit-frame-pointer)
