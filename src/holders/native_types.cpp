#include "holders/native_types.hpp"

#include "capture/model/holder_model.hpp"
#include "symbols/function_name.hpp"

namespace memtally::holders {
namespace {

std::string_view first_template_argument(std::string_view name) {
  const size_t begin = name.find('<') + 1;
  int depth = 0;
  for (size_t i = begin; i < name.size(); ++i) {
    if (depth == 0 && (name[i] == ',' || name[i] == '>')) return name.substr(begin, i - begin);
    depth += (name[i] == '<' || name[i] == '(') - (name[i] == '>' || name[i] == ')');
  }
  return "";
}

}  // namespace

std::string step_for_class(std::string_view name) {
  // make_shared puts the object in the same block as its counts, in libstdc++ and in libc++.
  if (name.starts_with("std::_Sp_counted_ptr_inplace<") ||
      name.starts_with("std::__1::__shared_ptr_emplace<"))
    name = first_template_argument(name);
  for (const std::string_view plumbing :
       {"std::_Sp_counted", "std::__1::__shared_ptr_", "c10::", "at::", "torch::autograd::AutogradMeta",
        "torch::autograd::DifferentiableViewMeta"}) {
    if (name.starts_with(plumbing)) return "";
  }
  if (name.starts_with("torch::autograd::")) return std::string(capture::kAutogradStep);
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  if (name.starts_with(kAnonymous)) name.remove_prefix(kAnonymous.size());
  const size_t arguments = name.find('<');
  return std::string(name.substr(0, arguments)) + (arguments != name.npos ? "<…>" : "");
}

NativeTypes::NativeTypes(const Scene& scene, Names& names)
    : scene_(scene),
      names_(names),
      buffer_(names.intern(capture::kBufferStep)),
      mapping_(names.intern(capture::kMappingStep)) {}

NameId NativeTypes::type_of(const Node& node) {
  if (node.flags & Node::kBuffer) return buffer_;
  if (node.flags & Node::kMapping) return mapping_;
  const uint64_t table = node.bytes >= 8 ? scene_.memory.word(node.begin) : 0;
  if (table <= UINT16_MAX || table % 8 != 0 || !scene_.modules.at(table)) return NameId::none;
  const auto [known, is_new] = by_table_.try_emplace(table);
  if (is_new) known->second = names_.intern(step_for_class(class_name(table)));
  return known->second;
}

std::string NativeTypes::class_name(uint64_t virtual_table) const {
  const auto read = [&](uint64_t address) { return scene_.modules.word(scene_.memory, address); };
  const auto mangled_name = [&](uint64_t table) {
    // The name must be a constant of a module, so that it cannot be the program's data.
    const uint64_t name = read(read(table - 8) + 8);
    const Module::Segment* segment = scene_.modules.segment_at(name);
    constexpr size_t kMaxBytes = 2000;
    return segment && !segment->is_writable ? scene_.modules.text(scene_.memory, name, kMaxBytes) : "";
  };
  // The description of a class is an object too, of one of the C++ runtime's classes.
  if (read(virtual_table - 16) != 0 ||
      !mangled_name(read(read(virtual_table - 8))).starts_with("N10__cxxabiv1"))
    return "";
  const std::string mangled = mangled_name(virtual_table);
  constexpr std::string_view kPrefix = "typeinfo name for ";
  const std::string name = symbols::function_name("_ZTS" + mangled.substr(mangled.starts_with('*')));
  return name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : "";
}

}  // namespace memtally::holders
