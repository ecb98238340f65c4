#include "holders/native_locals.hpp"

#include <dwarf.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

#include "symbols/debug_files.hpp"

namespace memtally::holders {
namespace {

constexpr size_t kMaxFrames = 1024;
constexpr const char* kDebugDirectory = "/usr/lib/debug";

bool is_kept_across_calls(size_t number) {
  return number == 3 || number == 6 || (number >= 12 && number <= 15);
}

std::string_view name_of(Dwarf_Die die) {
  const char* name = dwarf_diename(&die);
  return name ? name : "";
}

uint64_t size_of(Dwarf_Die variable) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  Dwarf_Word bytes = 0;
  const bool is_known = dwarf_formref_die(dwarf_attr_integrate(&variable, DW_AT_type, &attribute), &type) &&
                        dwarf_aggregate_size(&type, &bytes) == 0;
  return is_known ? bytes : 8;
}

}  // namespace

NativeLocals::Sources& NativeLocals::sources_of(const Module& module) {
  const auto [entry, is_new] = sources_.try_emplace(&module);
  if (is_new) entry->second.call_frames.reset(dwarf_getcfi_elf(module.file.handle()));
  return entry->second;
}

symbols::DebugInfo& NativeLocals::debug_info_of(const Module& module) {
  Sources& sources = sources_of(module);
  if (!sources.debug) {
    if (!module.file.has_dwarf())
      sources.separate = symbols::find_debug_file(module.file, module.file.build_id(), kDebugDirectory);
    sources.debug.emplace(sources.separate ? sources.separate : module.file, kDebugDirectory,
                          symbols::DebugInfo::Use::variables);
  }
  return *sources.debug;
}

std::optional<NativeFrame> NativeLocals::step(NativeFrame& frame) {
  const Module* module = scene_.modules.at(frame.call);
  Dwarf_Frame* found = nullptr;
  if (!module ||
      dwarf_cfi_addrframe(sources_of(*module).call_frames.get(), frame.call - module->bias, &found) != 0)
    return {};
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> rules(found, &std::free);
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(rules.get(), &ops, &count) != 0) return {};
  const std::vector<Piece> address = evaluate({ops, count}, frame, scene_.memory);
  if (address.empty()) return {};
  frame.address = address.front().value;

  NativeFrame caller;
  for (size_t number = 0; number < Thread::kRegisters; ++number) {
    std::array<Dwarf_Op, 3> room{};
    if (dwarf_frame_register(rules.get(), static_cast<int>(number), room.data(), &ops, &count) != 0) continue;
    if (count == 0 && is_kept_across_calls(number)) caller.registers[number] = frame.registers[number];
    for (const Piece& piece : evaluate({ops, count}, frame, scene_.memory))
      caller.registers[number] = piece.is_in_memory ? scene_.memory.word(piece.value) : piece.value;
  }
  if (!caller.registers[Thread::kStackPointer]) caller.registers[Thread::kStackPointer] = frame.address;
  bool is_signal_frame = false;
  dwarf_frame_info(rules.get(), nullptr, nullptr, &is_signal_frame);
  const uint64_t return_address = caller.registers[Thread::kInstructionPointer].value_or(0);
  caller.call = return_address - !is_signal_frame;
  return return_address != 0 ? std::optional(caller) : std::nullopt;
}

std::vector<Piece> NativeLocals::locate(Dwarf_Die die, unsigned attribute, const NativeFrame& frame,
                                        uint64_t call) const {
  Dwarf_Attribute found;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_getlocation_addr(dwarf_attr(&die, attribute, &found), call, &ops, &count, 1) != 1) return {};
  return evaluate({ops, count}, frame, scene_.memory);
}

void NativeLocals::add_variables(Dwarf_Die scope, const NativeFrame& frame, uint64_t call, Root root,
                                 int depth, std::vector<Root>& roots) {
  if (const int tag = dwarf_tag(&scope); tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) {
    const char* file = dwarf_decl_file(&scope);
    // The functions of the system's headers, such as those of std::vector, only pass on what their callers
    // hold.
    root.is_users = !file || std::string_view(file).find("/include/c++/") == std::string_view::npos;
    const std::string_view function = name_of(scope);
    root.variable.scope = names_.intern(
        fmt::format("a local of {}{}{}{}", function, function.ends_with(')') ? "" : "()", file ? " in " : "",
                    std::filesystem::path(file ? file : "").filename().string()));
  }
  root.stage = ++last_stage_;
  std::vector<Dwarf_Die> inner;
  symbols::for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag != DW_TAG_variable && tag != DW_TAG_formal_parameter) {
      if (tag != DW_TAG_subprogram && dwarf_haspc(&child, call) == 1) inner.push_back(child);
      return;
    }
    // The compiler makes such variables for a range-based loop.
    if (!root.is_users || name_of(child).empty() || name_of(child).starts_with("__")) return;
    root.variable.name = names_.intern(name_of(child));
    for (const Piece& piece : locate(child, DW_AT_location, frame, call)) {
      root.value = piece.is_in_memory ? 0 : piece.value;
      root.begin = piece.is_in_memory ? piece.value : 0;
      constexpr uint64_t kMaxBytes = 1 << 30;
      root.end = piece.is_in_memory
                     ? root.begin + std::min(kMaxBytes, piece.bytes != 0 ? piece.bytes : size_of(child))
                     : 0;
      roots.push_back(root);
    }
  });
  if (depth < symbols::kMaxDieDepth) {
    for (const Dwarf_Die& each : inner) add_variables(each, frame, call, root, depth + 1, roots);
  }
}

void NativeLocals::add_roots(const Thread& thread, absl::FunctionRef<bool(const Module&)> is_wanted,
                             std::vector<Root>& roots) {
  std::vector<NativeFrame> frames;
  std::optional next = NativeFrame{.call = thread.registers[Thread::kInstructionPointer]};
  for (size_t number = 0; number < Thread::kRegisters; ++number) {
    if (thread.registers[number] != 0) next->registers[number] = thread.registers[number];
  }
  while (next && frames.size() < kMaxFrames) next = step(frames.emplace_back(*next));

  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const Module* module = scene_.modules.at(frame->call);
    if (!module || !is_wanted(*module)) continue;
    const uint64_t call = frame->call - module->bias;
    const std::optional<Dwarf_Die> function = debug_info_of(*module).function_containing(call);
    if (!function) continue;
    for (const Piece& base : locate(*function, DW_AT_frame_base, *frame, call))
      frame->variable_base = base.value;
    add_variables(*function, *frame, call, {.is_users = true, .evidence = Evidence::pointer}, 0, roots);
  }
}

}  // namespace memtally::holders
