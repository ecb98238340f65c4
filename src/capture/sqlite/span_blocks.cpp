#include "capture/sqlite/span_blocks.hpp"

#include <array>

#include "capture/sqlite/database.hpp"

namespace memtally::capture {
namespace {

constexpr size_t kSpansPerBlock = 256;
constexpr size_t kSpanFields = 7;

}  // namespace

std::vector<layout::SpanBlock> pack_spans(std::span<const Span> spans,
                                          absl::FunctionRef<size_t(const std::string&)> name_id) {
  std::vector<layout::SpanBlock> blocks((spans.size() + kSpansPerBlock - 1) / kSpansPerBlock);
  for (size_t index = 0; const Span& span : spans) {
    const auto fields = [](auto... field) { return std::array{static_cast<int64_t>(field)...}; };
    std::string& text = blocks[index++ / kSpansPerBlock].spans;
    text += text.empty() ? '[' : ',';
    append_json_array(fields(span.kind, name_id(span.name), span.begin_ns, span.duration_ns, span.device,
                             span.track, span.bytes),
                      text);
  }
  for (layout::SpanBlock& block : blocks) block.spans += ']';
  return blocks;
}

std::vector<Span> unpack_spans(std::span<const layout::SpanBlock> blocks,
                               std::span<const std::string> names) {
  std::vector<Span> spans;
  std::vector<int64_t> fields;
  for (const layout::SpanBlock& block : blocks) {
    // Each span follows one character: the block's opening bracket, or a comma.
    for (std::string_view rest = block.spans; rest != "]";) {
      const size_t last = rest.find(']', 1);
      require_intact(last != std::string_view::npos, "a list of spans is malformed");
      parse_json_array(rest.substr(1, last), fields);
      require_intact(fields.size() == kSpanFields && static_cast<size_t>(fields[1]) < names.size(),
                     "a span is not whole");
      spans.push_back({static_cast<Span::Kind>(fields[0]), names[fields[1]], static_cast<uint64_t>(fields[2]),
                       static_cast<uint64_t>(fields[3]), static_cast<uint32_t>(fields[4]),
                       static_cast<uint64_t>(fields[5]), static_cast<uint64_t>(fields[6])});
      rest.remove_prefix(last + 1);
    }
  }
  return spans;
}

}  // namespace memtally::capture
