// Compresses a stream that may be too large to hold.
#pragma once

#include <zlib.h>

#include <ostream>
#include <string_view>

namespace memtally::report {

class GzipWriter {
 public:
  explicit GzipWriter(std::ostream& out);
  GzipWriter(const GzipWriter&) = delete;
  GzipWriter& operator=(const GzipWriter&) = delete;
  ~GzipWriter();

  void write(std::string_view bytes) { deflate_all(bytes, Z_NO_FLUSH); }
  /// Without this, the stream lacks its end.
  void finish() { deflate_all({}, Z_FINISH); }

 private:
  void deflate_all(std::string_view bytes, int flush);

  std::ostream& out_;
  z_stream stream_{};
};

}  // namespace memtally::report
