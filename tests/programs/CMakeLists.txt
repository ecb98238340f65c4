memtally_add_subfolders()
