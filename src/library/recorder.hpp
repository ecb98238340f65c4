// How the library's calls reach the capture. All of it works on any thread, before main and after it, and
// does nothing unless the program runs under `memtally run`.
#pragma once

#include "wire/message.hpp"

namespace memtally::library {

/// The probe's entry, or null if there is no probe in this process. It is looked up once.
wire::SendFunction* probe_entry() noexcept;

inline bool has_probe() noexcept { return probe_entry() != nullptr; }

/// `innermost` is the return address that the event's stack starts from, or null for no stack. A public
/// function that is not inlined passes its `__builtin_return_address(0)`, which leaves the library's frames
/// out.
template <class Event>
void send(const Event& event, const void* innermost = nullptr) noexcept {
  wire::SendFunction* const entry = probe_entry();
  if (!entry) return;
  wire::with_encoded(event,
                     [&](wire::Words words) { entry(Event::kKind, words.data(), words.size(), innermost); });
}

}  // namespace memtally::library
