memtally_part(core absl::flat_hash_map absl::flat_hash_set absl::btree fmt::fmt Threads::Threads)
