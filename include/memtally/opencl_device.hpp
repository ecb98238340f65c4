// A real OpenCL device for the buffer pool. It exists if linking memtally::pool defines MEMTALLY_HAS_OPENCL.
#pragma once

#include <memory>
#include <string>

#include "memtally/abi.hpp"
#include "memtally/pool_device.hpp"

// As <CL/cl.h> declares them. Including that here would choose the program's OpenCL version for it.
struct _cl_command_queue;
struct _cl_context;
struct _cl_mem;
struct _cl_program;

namespace memtally {

/// Needs OpenCL 1.2. Launch your kernels on queue(), which is in order: then a buffer may be released as soon
/// as the kernels that use it are enqueued. Driver errors throw Error with `device_failure`. Thread-safe.
///
/// OpenCL cannot tell how much memory is free, so that is the budget less what was allocated through here.
class MEMTALLY_ABI_STRING OpenClDevice : public PoolDevice {
 public:
  /// Opens the first GPU, else the first device of any kind. A budget of 0 is all of its memory.
  explicit OpenClDevice(uint64_t budget_bytes = 0);
  /// Shares the device and context of an in-order queue of yours, which it retains.
  OpenClDevice(_cl_command_queue* queue, uint64_t budget_bytes);
  /// Waits for the queue.
  ~OpenClDevice() override;

  /// The `cl_context`.
  _cl_context* context() const;
  /// The `cl_command_queue`.
  _cl_command_queue* queue() const;
  /// The `cl_mem` behind a block, to pass to a kernel. Null for `none`.
  static _cl_mem* memory(DeviceBlock block);
  /// Builds a `cl_program` that lives as long as this object, and adds the time to `library_init_time`. The
  /// error of a failed build holds the compiler's log.
  _cl_program* build(const std::string& source, const std::string& options = "");

  /// See PoolDevice. The conversions run as kernels.
  ///@{
  DeviceBlock allocate(uint64_t bytes) override;
  void free(DeviceBlock block, uint64_t bytes) noexcept override;
  void zero(DeviceBlock block, uint64_t bytes) override;
  void upload(DeviceBlock block, std::span<const std::byte> from) override;
  void download(DeviceBlock block, std::span<std::byte> to) override;
  uint64_t free_bytes() const override;
  uint64_t total_bytes() const override;
  void sparse_to_dense(const DeviceMatrix& sparse, const DeviceMatrix& dense) override;
  uint32_t count_nonzeros(const DeviceMatrix& dense, DeviceBlock row_offsets) override;
  void dense_to_sparse(const DeviceMatrix& dense, const DeviceMatrix& sparse) override;
  ///@}

 private:
  struct State;
  OpenClDevice(std::unique_ptr<State> state, uint64_t budget_bytes);
  std::unique_ptr<State> state_;
};

}  // namespace memtally
