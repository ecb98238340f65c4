#include "collect/device/device_refusals.hpp"

namespace memtally::collect {
namespace {

constexpr size_t kMaxRefusalRows = 1000;  ///< Those of further stacks go to the empty stack.
constexpr size_t kMaxOpenRefusals = 4096;

}  // namespace

void DeviceRefusals::add(Rows& rows, capture::FailedRequest request) {
  if (rows.size() >= kMaxRefusalRows && !rows.contains({request.is_recovered, request.stack}))
    request.stack = base::StackId::empty;
  capture::FailedRequest& row = rows[{request.is_recovered, request.stack}];
  const uint64_t count = row.count + request.count;
  if (request.time_ns >= row.time_ns) row = request;
  row.count = count;
}

void DeviceRefusals::record_refusal(int32_t tid, const capture::FailedRequest& request) {
  if (open_count_ == kMaxOpenRefusals) {
    for (const auto& [thread, requests] : std::exchange(open_, {}))
      for (const capture::FailedRequest& each : requests) add(settled_, each);
    open_count_ = 0;
  }
  std::vector<capture::FailedRequest>& requests = open_[tid];
  // A program may ask again and again until another process lets go.
  if (!requests.empty() && requests.back().stack == request.stack && requests.back().bytes == request.bytes) {
    const uint64_t count = requests.back().count + request.count;
    requests.back() = request;
    requests.back().count = count;
  } else {
    requests.push_back(request);
    ++open_count_;
  }
}

void DeviceRefusals::record_grant(int32_t tid, base::StackId stack, uint64_t bytes) {
  const auto open = open_.extract(tid);
  if (!open) return;
  open_count_ -= open.mapped().size();
  for (capture::FailedRequest request : open.mapped()) {
    request.is_recovered = request.bytes == bytes || request.stack == stack;
    if (request.is_recovered) recovered_count_ += request.count;
    add(settled_, request);
  }
}

std::vector<capture::FailedRequest> DeviceRefusals::rows() const {
  Rows all = settled_;
  for (const auto& [thread, requests] : open_)
    for (const capture::FailedRequest& request : requests) add(all, request);
  std::vector<capture::FailedRequest> rows;
  rows.reserve(all.size());
  for (const auto& [key, row] : all) rows.push_back(row);
  return rows;
}

}  // namespace memtally::collect
