#include "library/recorder.hpp"

#include <dlfcn.h>

namespace memtally::library {

// Not a weak reference: the linker settles those as null in an executable that is not position-independent.
wire::SendFunction* probe_entry() noexcept {
  static wire::SendFunction* const entry = [] {
    void* const symbol = dlsym(RTLD_DEFAULT, wire::kSendSymbol);
    if (!symbol) dlerror();  // Or the program's next dlerror() would tell of our look-up.
    return reinterpret_cast<wire::SendFunction*>(symbol);
  }();
  return entry;
}

}  // namespace memtally::library
