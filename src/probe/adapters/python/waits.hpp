// Lets an adapter read Python's objects at a moment when its thread is sure to hold the GIL.
#pragma once

namespace memtally::probe::python {

/// If set, it is called whenever an extension module has taken the GIL back.
extern void (*after_taking_gil)();

}  // namespace memtally::probe::python
