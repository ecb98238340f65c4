// Spans are stored many to a row. A busy process changes all ten thousand of them between two commits, and
// the last commit is one that the user waits for. Private to this folder.
#pragma once

#include <absl/functional/function_ref.h>

#include "capture/sqlite/layout.hpp"

namespace memtally::capture {

std::vector<layout::SpanBlock> pack_spans(std::span<const Span> spans,
                                          absl::FunctionRef<size_t(const std::string&)> name_id);

/// `names` are those of raw_name. Throws SqlError.
std::vector<Span> unpack_spans(std::span<const layout::SpanBlock> blocks, std::span<const std::string> names);

}  // namespace memtally::capture
