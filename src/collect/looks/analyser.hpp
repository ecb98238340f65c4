// The process that copies a paused program and searches the copy. The copy lives in its memory alone, and
// only the names and sums of a capture::Look leave it.
#pragma once

#include "base/descriptor.hpp"
#include "capture/model/holder_model.hpp"
#include "collect/looks/copy_process.hpp"
#include "collect/looks/helper_process.hpp"
#include "collect/looks/pause.hpp"

namespace memtally::collect {

class Analyser {
 public:
  struct Result {
    capture::Look look;
    std::string failure;  ///< If it is set, there is no look.
  };

  /// `look` has what is known already. It releases the pause as soon as it has the copy. Throws
  /// std::system_error.
  Analyser(const LookSource& source, const std::vector<std::string>& installed_paths, PauseRecord& pause,
           const capture::Look& look, uint64_t max_bytes);

  /// Nothing while it works. Never blocks.
  std::optional<Result> take_result();

 private:
  void analyse(const LookSource& source, const std::vector<std::string>& installed_paths, PauseRecord& pause,
               capture::Look look) const;
  Result read_result() const;

  uint64_t max_bytes_;
  uint64_t inherited_bytes_ = base::ProcStatus().bytes("RssAnon:");
  base::Descriptor file_;
  std::optional<HelperProcess> process_;
};

/// Why a process could not be paused or read, from the error number.
std::string refusal_text(int error);

}  // namespace memtally::collect
