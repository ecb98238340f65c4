// A very small tensor runtime on OpenCL. The pool decides what is on the device; the runtime only locks the
// operands of each kernel.
#pragma once

#include <CL/cl.h>

#include <memtally/buffer_pool.hpp>
#include <memtally/opencl_device.hpp>
#include <utility>

#include "network.hpp"

class DeviceRuntime {
 public:
  /// Owns one buffer of the pool.
  struct Tensor {
    Tensor(memtally::BufferPool& pool, memtally::PoolBuffer buffer) : pool(&pool), buffer(buffer) {}
    Tensor(Tensor&& other) noexcept : pool(std::exchange(other.pool, nullptr)), buffer(other.buffer) {}
    ~Tensor() {
      if (pool) pool->destroy(buffer);
    }
    memtally::BufferPool* pool;
    memtally::PoolBuffer buffer;
  };

  explicit DeviceRuntime(memtally::OpenClDevice& device);

  Tensor input(std::string_view name, const Matrix& matrix) { return {pool_, pool_.create(name, matrix)}; }
  Doubles read(const Tensor& tensor) { return std::get<Doubles>(pool_.read(tensor.buffer, "read")->values); }

  /// `a` may be sparse, unless something is transposed.
  Tensor multiply(std::string_view name, const Tensor& a, const Tensor& b, Transpose transpose = {});
  /// y += factor * x
  void add(Tensor& y, double factor, const Tensor& x);
  void relu(Tensor& y);
  void relu_backward(Tensor& error, const Tensor& output);
  void to_sparse(Tensor& tensor);
  void to_dense(Tensor& tensor);

 private:
  template <class... Arguments>
  void launch(const char* operation, const char* kernel_name, cl_uint items, Arguments... arguments);

  memtally::OpenClDevice& device_;
  memtally::BufferPool pool_;
  cl_program program_;
};
