#include "memtally/buffer_entry.hpp"

#include <absl/hash/hash.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iomanip>
#include <sstream>
#include <type_traits>

#include "memtally/error.hpp"

namespace memtally {
namespace {

constexpr std::string_view kSavedEntriesMark = "memtally-buffer-entries-1";

/// The one list behind the text form, the hash and the saved form. Changing it needs a new mark.
void for_each_field(auto& entry, auto&& visit) {
  visit("sequence", entry.sequence);
  visit("status", entry.status);
  visit("id", entry.id);
  visit("name", entry.name);
  visit("data_type", entry.data_type);
  visit("length", entry.length);
  visit("bytes", entry.bytes);
  visit("shape", entry.shape);
  visit("pool", entry.pool);
  visit("device", entry.device);
  visit("references", entry.references);
  visit("view_of", entry.view_of);
  visit("strides", entry.strides);
  visit("array_kind", entry.array_kind);
  visit("thread", entry.thread);
  visit("timestamp_ns", entry.timestamp_ns);
  visit("stack", entry.stack);
}

struct FieldPrinter {
  void print(std::integral auto number) { out << number; }
  void print(const std::string& text) { out << std::quoted(text); }
  void print(const Stack& stack) { out << '[' << to_string(stack) << ']'; }
  template <class T>
  void print(const std::vector<T>& numbers) {
    out << fmt::format("[{}]", fmt::join(numbers, ","));
  }

  std::ostream& out;
};

/// Numbers and quoted texts with spaces between them. A list is its length, then its items.
struct FieldSaver {
  void save(std::integral auto number) { out << number << ' '; }
  void save(const std::string& text) { out << std::quoted(text) << ' '; }
  void save(const Frame& frame) {
    save(frame.function), save(frame.file), save(frame.line), save(frame.offset);
  }
  void save(const Stack& stack) { save(stack.frames()); }
  template <class T>
  void save(const std::vector<T>& items) {
    save(items.size());
    for (const T& item : items) save(item);
  }

  std::ostream& out;
};

/// Leaves the stream failed at the first fault.
struct FieldLoader {
  template <std::integral T>
  void load(T& number) {
    if ((in >> std::ws).peek() == '-' && std::is_unsigned_v<T>) in.setstate(std::ios::failbit);
    in >> number;
  }
  void load(std::string& text) {
    if ((in >> std::ws).peek() != '"') in.setstate(std::ios::failbit);
    in >> std::quoted(text);
  }
  void load(Frame& frame) { load(frame.function), load(frame.file), load(frame.line), load(frame.offset); }
  void load(Stack& stack) {
    std::vector<Frame> frames;
    load(frames);
    stack = Stack(std::move(frames));
  }
  template <class T>
  void load(std::vector<T>& items) {
    size_t count = 0;
    for (load(count); in && items.size() < count;) load(items.emplace_back());
  }

  std::istream& in;
};

std::stringstream locale_free_stream(std::string_view text = {}) {
  std::stringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  return stream;
}

}  // namespace

std::string to_string(const BufferEntry& entry) {
  std::stringstream out = locale_free_stream();
  for_each_field(entry, [&](const char* name, const auto& value) {
    FieldPrinter{out << ' ' << name << '='}.print(value);
  });
  return out.str().substr(1);
}

std::string save_entries(std::span<const BufferEntry> entries) {
  std::stringstream out = locale_free_stream();
  out << kSavedEntriesMark << ' ' << entries.size() << '\n';
  for (const BufferEntry& entry : entries) {
    for_each_field(entry, [&](const char*, const auto& value) { FieldSaver{out}.save(value); });
    out << '\n';
  }
  out << "end\n";
  return out.str();
}

std::vector<BufferEntry> load_entries(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::stringstream in = locale_free_stream(text);
  std::string word;
  size_t count = 0;
  if (!(in >> word >> count) || word != kSavedEntriesMark)
    throw Error(ErrorCode::malformed,
                fmt::format("saved entries begin with {} and their count", kSavedEntriesMark));

  std::vector<BufferEntry> entries;
  while (entries.size() < count) {
    for_each_field(entries.emplace_back(), [&](const char* name, auto& value) {
      FieldLoader{in}.load(value);
      if (!in)
        throw Error(ErrorCode::malformed,
                    fmt::format("entry {} of {} has no valid {}", entries.size(), count, name));
    });
  }
  if (!(in >> word) || word != "end" || in >> word)
    throw Error(ErrorCode::malformed, fmt::format("the text does not end after its {} entries", count));
  return entries;
}

}  // namespace memtally

size_t std::hash<memtally::BufferEntry>::operator()(const memtally::BufferEntry& entry) const {
  size_t combined = 0;
  memtally::for_each_field(entry,
                           [&](const char*, const auto& value) { combined = absl::HashOf(combined, value); });
  return combined;
}
