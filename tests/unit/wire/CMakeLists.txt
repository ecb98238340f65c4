memtally_unit_test(wire memtally_wire Threads::Threads)
