find_package(benchmark REQUIRED)

memtally_add_subfolders()
