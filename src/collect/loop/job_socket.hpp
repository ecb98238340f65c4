// The collector's side of wire/job.hpp: the private directory, its page and its socket.
#pragma once

#include <sys/mman.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "wire/job.hpp"
#include "wire/ring.hpp"

namespace memtally::collect {

struct Unmap {
  size_t bytes = 0;
  void operator()(void* address) const { munmap(address, bytes); }
};

/// A process image that has handed in its ring.
struct Connection {
  pid_t pid = 0;  ///< As the kernel gave it.
  wire::Hello hello{};
  std::unique_ptr<wire::RingHeader, Unmap> ring;  ///< Null if it could not be mapped.
  size_t slots = 0;
};

/// A process that memtally did not start may have other files than memtally, or another user.
struct JobGuest {
  std::string root;           ///< Its root folder as memtally reaches it. Empty if that is memtally's own.
  std::optional<uid_t> user;  ///< Nothing if that is memtally's own.
};

/// The supervisor makes it and removes it. The collector inherits it, and uses it.
class JobSocket {
 public:
  /// Throws std::system_error.
  explicit JobSocket(uint64_t sample_bytes, const JobGuest& guest = {});
  JobSocket(const JobSocket&) = delete;
  JobSocket& operator=(const JobSocket&) = delete;

  const std::filesystem::path& directory() const { return directory_.path; }
  wire::JobPage& page() const { return *page_; }

  /// Call it on the thread that drains the rings. When that ends, probes take the collector to be gone.
  void open();
  /// Tells the probes that nobody drains their rings any more, and turns new ones away.
  void close();
  /// For a collector that has outlived the supervisor.
  void remove_directory() const { directory_.remove(); }

  /// Those that are waiting, in the order in which they came. Never blocks.
  std::vector<Connection> accept();

 private:
  struct Directory {
    explicit Directory(const JobGuest& guest);
    ~Directory() { remove(); }
    void remove() const;
    std::filesystem::path path;
  };

  Directory directory_;
  std::unique_ptr<wire::JobPage, Unmap> page_;
  base::Descriptor listener_;
  std::vector<base::Descriptor> silent_;  ///< Accepted, but their ring has yet to arrive.
};

}  // namespace memtally::collect
