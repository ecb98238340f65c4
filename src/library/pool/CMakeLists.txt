memtally_part(pool memtally_library)
memtally_public_target(pool memtally_pool)

# An imported target is visible only in the folder that finds it, and the pool is defined in this one.
include(opencl/CMakeLists.txt)
