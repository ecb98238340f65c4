#include "collect/stacks/symbolizer.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "collect/stacks/language_names.hpp"

namespace memtally::collect {

void name_frame(capture::Frame& frame, const capture::Module& module, symbols::ModuleSymbols& symbols) {
  for (symbols::Location& location : symbols.resolve(frame.offset)) {
    frame.locations.push_back(
        {source_name(std::move(location.function)), std::move(location.file), location.line});
  }
  // Finding callees reads more of the debug information, and reports hide the interpreter's frames.
  const std::string_view file = std::string_view(module.path).substr(module.path.rfind('/') + 1);
  const bool is_python = file.starts_with("python") || file.starts_with("libpython");
  const bool has_lines = !frame.locations.empty() && frame.locations[0].line != 0;
  if (auto callee = has_lines && !is_python ? symbols.callee_at(frame.offset) : std::nullopt)
    frame.callee = {source_name(std::move(callee->function)), std::move(callee->file)};
}

std::string no_names_warning(const capture::Module& module) {
  return fmt::format("Frames in {} have no names: ", module.path);
}

Symbolizer::Symbolizer() : worker_(&Symbolizer::work, this) {}

Symbolizer::~Symbolizer() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  worker_.join();
}

void Symbolizer::add(const capture::Update& update, StackTable& stacks) {
  if (update.modules.empty() && update.frames.empty()) return;
  const std::lock_guard lock(mutex_);
  if (!sources_) sources_ = stacks.sources();
  for (const auto& [id, module] : update.modules) modules_[id] = {module, stacks.take_file(id)};
  for (const auto& entry : update.frames) {
    if (entry.second.module == capture::ModuleId::none) continue;
    modules_[entry.second.module].waiting.push_back(entry);
    ++unnamed_;
  }
  changed_.notify_all();
}

void Symbolizer::take_named(capture::Update& update) {
  const std::lock_guard lock(mutex_);
  const size_t fresh = update.frames.size();
  for (auto& named : std::exchange(named_, {})) {
    const size_t index = fresh > 0 ? index_of(named.first) - index_of(update.frames[0].first) : 0;
    (index < fresh ? update.frames[index] : update.frames.emplace_back()) = std::move(named);
  }
  update.run.warnings.insert(update.run.warnings.end(), warnings_.begin(), warnings_.end());
  if (sources_) update.run.sources = sources_->all();
}

size_t Symbolizer::unnamed() {
  const std::lock_guard lock(mutex_);
  return unnamed_;
}

size_t Symbolizer::help(std::chrono::milliseconds about) {
  const auto deadline = std::chrono::steady_clock::now() + about;
  std::unique_lock lock(mutex_);
  while (unnamed_ > 0 && std::chrono::steady_clock::now() < deadline) {
    if (Module* module = find_work()) {
      name_batch(*module, lock);
    } else {
      changed_.wait_until(lock, deadline);
    }
  }
  return unnamed_;
}

Symbolizer::Module* Symbolizer::find_work() {
  for (auto& [id, module] : modules_) {
    if (!module.is_taken && !module.waiting.empty()) return &module;
  }
  return nullptr;
}

void Symbolizer::work() {
  // On Linux this lowers one thread: names can wait, while the program and the ring cannot.
  [[maybe_unused]] const int niceness = nice(10);
  std::unique_lock lock(mutex_);
  for (;;) {
    Module* module = nullptr;
    changed_.wait(lock, [&] { return is_stopping_ || (module = find_work()); });
    if (is_stopping_) return;
    name_batch(*module, lock);
  }
}

void Symbolizer::name_batch(Module& module, std::unique_lock<std::mutex>& lock) {
  constexpr size_t kBatch = 1000;
  const auto first = module.waiting.end() - static_cast<ptrdiff_t>(std::min(kBatch, module.waiting.size()));
  Frames batch(first, module.waiting.end());
  module.waiting.erase(first, module.waiting.end());
  module.is_taken = true;
  lock.unlock();

  const bool is_new = !module.symbols;
  if (is_new) {
    module.built_unix_ns = module.opened.modified_unix_ns();
    module.symbols.emplace(std::move(module.opened), module.file.build_id);
  }
  for (auto& [id, frame] : batch) {
    name_frame(frame, module.file, *module.symbols);
    for (const capture::Location& location : frame.locations) {
      if (location.line != 0 && location.file.find("/include/c++/") == std::string::npos)
        sources_->note(location.file, "", [&] { return module.built_unix_ns; });
    }
  }

  lock.lock();
  // The vdso has no file.
  if (is_new && !module.symbols->problem().empty() && module.file.path.starts_with('/')) {
    warnings_.push_back(no_names_warning(module.file) + module.symbols->problem() + ".");
  }
  module.is_taken = false;
  unnamed_ -= batch.size();
  std::ranges::move(batch, std::back_inserter(named_));
  changed_.notify_all();
}

}  // namespace memtally::collect
