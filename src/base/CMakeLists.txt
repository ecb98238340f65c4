memtally_part(base absl::flat_hash_map absl::flat_hash_set absl::btree absl::strings fmt::fmt Threads::Threads)
