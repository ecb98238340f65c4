// The probe's part in a look at what holds the memory. The look itself is taken from outside.
#pragma once

#include "wire/looks.hpp"

namespace memtally::probe {

extern constinit wire::PythonFacts python_facts [[gnu::visibility("hidden")]];

wire::LookAddresses look_addresses();

/// Many distributions let only a process's ancestors trace it, and the collector is its sibling. This names
/// the supervisor, which made the job's socket, so that its descendants may.
void allow_tracing_by_peer(int socket);

/// Waits until the collector has read what was sent, and has copied the process if it wants a look now.
void wait_for_collector();

}  // namespace memtally::probe
