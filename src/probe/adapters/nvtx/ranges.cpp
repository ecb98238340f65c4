// NVTX ranges as operations. It needs no GPU, driver or CUPTI.
//
// No stack of ranges is kept here. Every range that one thread pushes in one domain has the same token, and
// the collector ends the innermost range with that token.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <array>
#include <atomic>

#include "probe/adapters/nvtx/names.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/utf8.hpp"
#include "wire/annotations.hpp"

namespace memtally::probe::nvtx {
namespace {

// The top bits keep these tokens apart from each other and from those of other sources.
constexpr uint64_t kPushedToken = uint64_t{0b110} << 61;
constexpr uint64_t kStartedToken = uint64_t{0b111} << 61;
constexpr int kThreadBits = 61 - kNameHandleBits;
/// What NVTX itself returns when no tool is attached.
constexpr int kNoPushPopTracking = -2;

using Domain = nvtxDomainHandle_t;
using Attributes = const nvtxEventAttributes_t*;
using Scratch = std::array<char, 1024>;

constinit std::atomic<uint64_t> started_ranges = 0;

std::string_view text_of(const char* text, Scratch& /*unused*/) { return text ? text : ""; }
std::string_view text_of(const wchar_t* text, Scratch& scratch) {
  size_t used = 0;
  for (; text && *text && used + kWidestUtf8 <= scratch.size(); ++text)
    used += put_utf8(*text, &scratch[used]);
  return {scratch.data(), used};
}
std::string_view text_of(Attributes attributes, Scratch& scratch) {
  if (!attributes || attributes->size < offsetof(nvtxEventAttributes_t, message) + sizeof attributes->message)
    return {};
  switch (attributes->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII:
      return text_of(attributes->message.ascii, scratch);
    case NVTX_MESSAGE_TYPE_UNICODE:
      return text_of(attributes->message.unicode, scratch);
    case NVTX_MESSAGE_TYPE_REGISTERED:
      return registered_name(reinterpret_cast<uintptr_t>(attributes->message.registered));
    default:
      return {};
  }
}

uint64_t pushed_token(Domain domain) {
  const uint64_t thread = pthread_self() / sizeof(void*) % (uint64_t{1} << kThreadBits);
  return kPushedToken | reinterpret_cast<uintptr_t>(domain) % (1U << kNameHandleBits) << kThreadBits | thread;
}

template <class Text>
void begin_range(Domain domain, Text text, uint64_t token) {
  Scratch scratch;
  const std::string_view category = registered_name(reinterpret_cast<uintptr_t>(domain));
  send_with_stack(wire::OperationBegin{.time_ns = monotonic_ns(),
                                       .name = text_of(text, scratch),
                                       .category = category.empty() ? "nvtx" : category,
                                       .token = token});
}

template <class Text>
int push_in(Domain domain, Text text) {
  begin_range(domain, text, pushed_token(domain));
  return kNoPushPopTracking;
}

int pop_in(Domain domain) {
  send(wire::OperationEnd{monotonic_ns(), pushed_token(domain)});
  return kNoPushPopTracking;
}

template <class Text>
nvtxRangeId_t start_in(Domain domain, Text text) {
  const uint64_t token = kStartedToken | ++started_ranges;
  begin_range(domain, text, token);
  return token;
}

void end_in(Domain /*domain*/, nvtxRangeId_t token) {
  if ((token & kStartedToken) == kStartedToken) send(wire::OperationEnd{monotonic_ns(), token});
}

template <class Text>
uintptr_t register_in(Domain /*domain*/, Text text) {
  Scratch scratch;
  return register_name(text_of(text, scratch));
}

/// One shared object's table of functions. Those that are not set do nothing.
class FunctionTable {
 public:
  FunctionTable(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (!callbacks.GetModuleFunctionTable(module, &table_, &size_)) size_ = 0;
  }
  template <class Function>
  void set(unsigned id, Function* function) const {
    if (id < size_ && table_[id]) *table_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  }

 private:
  NvtxFunctionTable table_ = nullptr;
  unsigned size_ = 0;
};

template <class Text>
void set_ranges(const FunctionTable& core, unsigned push, unsigned start) {
  core.set(
      push, +[](Text text) { return push_in(nullptr, text); });
  core.set(
      start, +[](Text text) { return start_in(nullptr, text); });
}

template <class Text>
void set_names(const FunctionTable& domains, unsigned create_domain, unsigned register_string) {
  domains.set(
      create_domain, +[](Text text) { return register_in(nullptr, text); });
  domains.set(register_string, &register_in<Text>);
}

}  // namespace

/// Called once for each shared object that uses NVTX.
MEMTALLY_HOOK int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (!callbacks || !is_recording()) return 0;

  const FunctionTable core(*callbacks, NVTX_CB_MODULE_CORE);
  set_ranges<const char*>(core, NVTX_CBID_CORE_RangePushA, NVTX_CBID_CORE_RangeStartA);
  set_ranges<const wchar_t*>(core, NVTX_CBID_CORE_RangePushW, NVTX_CBID_CORE_RangeStartW);
  set_ranges<Attributes>(core, NVTX_CBID_CORE_RangePushEx, NVTX_CBID_CORE_RangeStartEx);
  core.set(
      NVTX_CBID_CORE_RangePop, +[] { return pop_in(nullptr); });
  core.set(
      NVTX_CBID_CORE_RangeEnd, +[](nvtxRangeId_t token) { end_in(nullptr, token); });

  const FunctionTable domains(*callbacks, NVTX_CB_MODULE_CORE2);
  set_names<const char*>(domains, NVTX_CBID_CORE2_DomainCreateA, NVTX_CBID_CORE2_DomainRegisterStringA);
  set_names<const wchar_t*>(domains, NVTX_CBID_CORE2_DomainCreateW, NVTX_CBID_CORE2_DomainRegisterStringW);
  domains.set(NVTX_CBID_CORE2_DomainRangePushEx, &push_in<Attributes>);
  domains.set(NVTX_CBID_CORE2_DomainRangePop, &pop_in);
  domains.set(NVTX_CBID_CORE2_DomainRangeStartEx, &start_in<Attributes>);
  domains.set(NVTX_CBID_CORE2_DomainRangeEnd, &end_in);
  return 1;
}

}  // namespace memtally::probe::nvtx
