#include "report/gzip.hpp"

#include <array>
#include <new>

namespace memtally::report {

GzipWriter::GzipWriter(std::ostream& out) : out_(out) {
  constexpr int kWithGzipHeader = 16;
  if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kWithGzipHeader, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

GzipWriter::~GzipWriter() { deflateEnd(&stream_); }

void GzipWriter::deflate_all(std::string_view bytes, int flush) {
  stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream_.avail_in = static_cast<uInt>(bytes.size());
  std::array<char, 1 << 14> buffer;
  do {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = buffer.size();
    deflate(&stream_, flush);
    out_.write(buffer.data(), static_cast<std::streamsize>(buffer.size() - stream_.avail_out));
  } while (stream_.avail_out == 0);
}

}  // namespace memtally::report
