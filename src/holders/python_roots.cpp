#include "holders/python_roots.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "wire/stack_folding.hpp"

namespace memtally::holders {
namespace {

using python::Shape;

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

class PythonRootFinder {
 public:
  PythonRootFinder(Graph& graph, Names& names) : graph_(graph), memory_(*graph.python()), names_(names) {}

  PythonRoots find() {
    find_namespaces();
    const std::vector<uint64_t> frames = running_frames();
    for (const uint64_t frame : frames) memory_.learn_names(code_of(frame));
    memory_.finish_learning();

    for (const uint64_t module : modules_) add_module(memory_.word(module + python::kModuleDict));
    // The code that exec or eval runs may have any dict as its globals, so nothing in that is read as a name.
    for (const uint64_t frame : frames) {
      if (const python::Code* code = memory_.code_at(code_of(frame)))
        add_globals(memory_.word(frame + memory_.layout().frame.globals), file_name(code->file),
                    is_users(code->file));
    }
    for (const uint64_t type : classes_) add_class(type);
    for (const uint64_t frame : frames) add_locals(frame);
    return std::move(found_);
  }

 private:
  uint64_t code_of(uint64_t frame) const {
    return memory_.stack_reference(frame + memory_.layout().frame.code);
  }

  bool is_users(std::string_view file) const {
    const auto is_installed = [&](const std::string& path) {
      return file.starts_with(path) &&
             (file.size() == path.size() || path.ends_with('/') || file[path.size()] == '/');
    };
    // `python -c` gives this name to the user's code.
    return file == "<string>" || (!file.empty() && wire::python_origin(file) == wire::PythonOrigin::user &&
                                  std::ranges::none_of(graph_.scene().installed_paths, is_installed));
  }

  void find_namespaces() {
    for (NodeId node = 0; node < graph_.size(); ++node) {
      if (!graph_.is_object(node)) continue;
      const Graph::Object object = graph_.object_in(node);
      if (object.references == 0) continue;
      const Shape shape = object.type.shape;
      if (shape == Shape::code) memory_.learn_names(object.address);
      if (shape == Shape::function) memory_.learn_names(memory_.word(object.address + python::kFunctionCode));
      if (shape != Shape::module && shape != Shape::type) continue;
      (shape == Shape::module ? modules_ : classes_).push_back(object.address);
      found_.namespaces.push_back(node);
    }
  }

  /// The interpreter points to the newest of its threads, and the place of that pointer differs between
  /// releases.
  uint64_t newest_thread() const {
    constexpr uint64_t kSearchedBytes = 16 << 10, kPrevious = 0, kInterpreter = 16;
    const uint64_t interpreter = graph_.scene().python.interpreter;
    for (uint64_t offset = 0; interpreter != 0 && offset < kSearchedBytes; offset += 8) {
      const uint64_t thread = memory_.word(interpreter + offset);
      if (memory_.word(thread + kInterpreter) == interpreter && memory_.word(thread + kPrevious) == 0)
        return thread;
    }
    return 0;
  }

  /// The oldest thread comes first, and in each the outermost frame.
  std::vector<uint64_t> running_frames() const {
    const python::Layout& layout = memory_.layout();
    std::vector<uint64_t> frames;
    absl::flat_hash_set<uint64_t> seen{0};
    for (uint64_t thread = newest_thread(); seen.insert(thread).second; thread = memory_.word(thread + 8)) {
      const uint64_t owner =
          layout.thread.c_frame != 0 ? memory_.word(thread + layout.thread.c_frame) : thread;
      for (uint64_t frame = memory_.word(owner + layout.thread.frame); seen.insert(frame).second;
           frame = memory_.word(frame + layout.frame.previous))
        frames.push_back(frame);
    }
    std::ranges::reverse(frames);
    return frames;
  }

  void add_namespace(uint64_t dict, const std::string& scope, bool is_users) {
    if (const auto node = graph_.scene().nodes.find(dict)) found_.namespaces.push_back(*node);
    const NameId scope_id = names_.intern(scope);
    memory_.for_each_entry(dict, [&](uint64_t key, uint64_t value) {
      const NameId name = memory_.attribute_name(key);
      // Such as __builtins__ and __loader__.
      const bool is_pythons = names_.text(name).starts_with("__") && names_.text(name).ends_with("__");
      found_.roots.push_back(
          {.is_users = is_users && !is_pythons, .value = value, .variable = {scope_id, name}});
    });
  }

  void add_globals(uint64_t dict, std::string_view place, bool is_users) {
    if (memory_.is(dict, Shape::dict) && seen_globals_.insert(dict).second)
      add_namespace(dict, place.empty() ? "a global" : fmt::format("a global of {}", place), is_users);
  }

  void add_module(uint64_t dict) {
    const std::string module = memory_.text(memory_.look_up(dict, "__name__"));
    const std::string file = memory_.text(memory_.look_up(dict, "__file__"));
    const bool is_own = file.empty() ? module == "__main__" : is_users(file);
    if (is_own) users_modules_.insert(module);
    add_globals(dict, is_own && !file.empty() && !file.ends_with("/__init__.py") ? file_name(file) : module,
                is_own);
  }

  void add_class(uint64_t address) {
    const python::Type* type = memory_.type_at(address);
    const uint64_t dict = memory_.word(address + python::kTypeDict);
    if (!type || !memory_.is(dict, Shape::dict)) return;
    add_namespace(dict, "an attribute of the class " + names_.text(type->name),
                  users_modules_.contains(memory_.text(memory_.look_up(dict, "__module__"))));
  }

  void add_locals(uint64_t frame) {
    const python::Code* code = memory_.code_at(code_of(frame));
    if (!code) return;
    const std::string place = fmt::format("{}{} in {}", code->function,
                                          code->function.starts_with('<') ? "" : "()", file_name(code->file));
    Root root{.is_users = is_users(code->file), .variable = {names_.intern("a local of " + place)}};
    const uint64_t stack = for_each_variable(memory_, frame, [&](const Edge& edge) {
      root.value = edge.address;
      root.variable.name = edge.name;
      if (!edge.is_part) found_.roots.push_back(root);
    });
    // Such as the list that a comprehension is building. Nothing says how many of these slots are in use.
    root.evidence = Evidence::pointer;
    root.variable = {names_.intern("a temporary of " + place)};
    for (uint64_t i = 0; i < code->stack_size; ++i) {
      root.value = memory_.stack_reference(stack + 8 * i);
      if (memory_.type_of(root.value)) found_.roots.push_back(root);
    }
  }

  Graph& graph_;
  python::Memory& memory_;
  Names& names_;
  std::vector<uint64_t> modules_;
  std::vector<uint64_t> classes_;
  absl::flat_hash_set<uint64_t> seen_globals_;
  absl::flat_hash_set<std::string> users_modules_;
  PythonRoots found_;
};

}  // namespace

PythonRoots find_python_roots(Graph& graph, Names& names) {
  return graph.python() ? PythonRootFinder(graph, names).find() : PythonRoots{};
}

}  // namespace memtally::holders
