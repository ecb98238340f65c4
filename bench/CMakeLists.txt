find_package(benchmark REQUIRED)
find_package(PkgConfig REQUIRED)

memtally_add_subfolders()
