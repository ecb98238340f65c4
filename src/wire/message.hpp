// Messages: every event but the few heap records that have a slot to themselves.
//
// An event is a struct with a `kKind` and a `fields` function that lists its members. It travels as 64-bit
// words. Nothing here allocates, and decoding never reads past the words that it is given.
//
// A program may carry an older memtally library than the probe that records it. So a kind keeps its number
// for good, and a field is only ever added at the end: one that a message lacks keeps its default.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

namespace memtally::wire {

/// An event's number. Each family has a block of them.
using Kind = uint16_t;
enum class Family : uint8_t { process, operation, buffer, counter, device, heap, python, torch };
constexpr Kind kind_in(Family family, uint8_t number) { return static_cast<Kind>(family) << 8 | number; }
constexpr Family family_of(Kind kind) { return static_cast<Family>(kind >> 8); }

/// A longer text is cut, and ends in kCutMark.
constexpr size_t kMaxTextBytes = 4096;
constexpr std::string_view kCutMark = "[...]";
/// A longer message is counted as lost.
constexpr size_t kMaxMessageWords = 4096;

using Words = std::span<const uint64_t>;

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

constexpr size_t words_for(size_t bytes) { return (bytes + 7) / 8; }

/// Writes fields to `out`, or only counts their words if it is null.
class Encoder {
 public:
  explicit Encoder(uint64_t* out) : out_(out) {}
  size_t size() const { return size_; }

  template <class... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }

 private:
  template <Number T>
  void put(T number) {
    if (out_) out_[size_] = static_cast<uint64_t>(number);
    ++size_;
  }
  void put(double number) { put(std::bit_cast<uint64_t>(number)); }
  void put(std::string_view text) {
    const size_t bytes = std::min(text.size(), kMaxTextBytes);
    put(bytes);
    if (out_ && bytes) {
      auto* characters = reinterpret_cast<char*>(out_ + size_);
      out_[size_ + words_for(bytes) - 1] = 0;
      std::memcpy(characters, text.data(), bytes);
      if (bytes < text.size())
        std::memcpy(characters + bytes - kCutMark.size(), kCutMark.data(), kCutMark.size());
    }
    size_ += words_for(bytes);
  }
  template <Number T>
  void put(std::span<const T> numbers) {
    put(numbers.size());
    for (const T number : numbers) put(number);
  }

  uint64_t* out_;
  size_t size_ = 0;
};

/// Reads fields. Texts and spans point into the words. An enum may hold any value: check it before use.
class Decoder {
 public:
  explicit Decoder(Words words) : rest_(words) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    ((rest_.empty() ? void() : get(fields)), ...);
  }

 private:
  Words take(size_t count) {
    const Words taken = rest_.first(std::min(count, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  template <Number T>
  void get(T& number) {
    number = static_cast<T>(take(1)[0]);
  }
  void get(double& number) { number = std::bit_cast<double>(take(1)[0]); }
  void get(std::string_view& text) {
    const size_t bytes = std::min<uint64_t>(take(1)[0], kMaxTextBytes);
    const Words words = take(words_for(bytes));
    text = {reinterpret_cast<const char*>(words.data()), std::min(bytes, words.size_bytes())};
  }
  template <Number T>
  void get(std::span<const T>& numbers) {
    static_assert(sizeof(T) == sizeof(uint64_t));
    const Words words = take(take(1)[0]);
    numbers = {reinterpret_cast<const T*>(words.data()), words.size()};
  }

  Words rest_;
};

/// Encodes `event` on the stack and passes the words to `use`. A message past the limit is passed as no
/// words.
template <class Event, class Use>
void with_encoded(Event event, Use&& use) {
  Encoder counter(nullptr);
  event.fields(counter);
  if (counter.size() > kMaxMessageWords) return use(Words{});
  auto* words = static_cast<uint64_t*>(__builtin_alloca(counter.size() * sizeof(uint64_t)));
  Encoder encoder(words);
  event.fields(encoder);
  use(Words{words, encoder.size()});
}

/// A list that travels as Words do, but whose items come from `at(index)` as they are written.
template <class At>
struct ComputedWords {
  size_t size;
  At at;
};

/// Passes an event's words to `put` one by one, and so needs no room for them. The event's fields must be
/// numbers or ComputedWords.
template <class Event, class Put>
[[gnu::always_inline]] inline void for_each_word(Event& event, Put put) {
  const auto put_field = [&]<class Field>(const Field& field) {
    if constexpr (Number<Field>) {
      put(static_cast<uint64_t>(field));
    } else {
      put(field.size);
      for (size_t index = 0; index < field.size; ++index) put(field.at(index));
    }
  };
  const auto visit = [&](const auto&... fields) { (put_field(fields), ...); };
  event.fields(visit);
}

template <class Event>
Event decode(Words words) {
  Event event{};
  Decoder decoder(words);
  event.fields(decoder);
  return event;
}

/// How code outside the probe sends a message: the probe exports a function of this type and name, which is
/// absent when the program is not being recorded. The message gets the calling thread's stack, from the
/// return address `innermost` outwards, or no stack if that is null.
using SendFunction = void(uint32_t kind, const uint64_t* words, size_t count, const void* innermost);
constexpr const char* kSendSymbol = "memtally_probe_send_v1";

}  // namespace memtally::wire
