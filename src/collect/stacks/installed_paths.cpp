#include "collect/stacks/installed_paths.hpp"

#include <algorithm>
#include <fstream>

#include "collect/stacks/module_file.hpp"

namespace memtally::collect {

InstalledPaths::Folder InstalledPaths::read_folder(const std::filesystem::path& path) {
  // The program may be waiting, and a folder of data can have millions of entries.
  constexpr size_t kMaxEntries = 5000;
  Folder folder;
  std::vector<std::string> names;
  bool lacks_record = false;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end;
       !error && entry != end && names.size() < kMaxEntries; entry.increment(error)) {
    const std::string& name = names.emplace_back(entry->path().filename());
    folder.holds_launchers |= path.filename() == "bin" && (name == "python3" || name == "pip");
    if (!name.ends_with(".dist-info")) continue;
    std::ifstream record(entry->path() / "RECORD");
    lacks_record |= !record;
    for (std::string line; std::getline(record, line);)
      folder.installed.insert(line.substr(0, line.find_first_of("/,")));
  }
  // The user's own scripts may lie beside the packages.
  for (const std::string& name : names) {
    if (lacks_record && !name.ends_with(".py")) folder.installed.insert(name);
  }
  return folder;
}

bool InstalledPaths::contains(std::string_view file, const std::string& root) {
  constexpr size_t kMaxFolders = 10'000;
  if (!file.starts_with('/')) return false;
  for (size_t slash = 0; (slash = file.find('/', slash + 1)) != std::string_view::npos;) {
    const std::string path(file.substr(0, slash));
    if (folders_.size() == kMaxFolders && !folders_.contains(path)) return false;
    const auto [entry, is_new] = folders_.try_emplace(path);
    if (is_new) entry->second = read_folder(path_from_outside(root, path));

    const std::string inside(file.substr(0, file.find('/', slash + 1)));
    const std::string name = inside.substr(slash + 1);
    if (!entry->second.installed.contains(name) && !(entry->second.holds_launchers && !name.ends_with(".py")))
      continue;
    if (!std::ranges::count(found_, inside)) found_.push_back(inside);
    return true;
  }
  return false;
}

}  // namespace memtally::collect
