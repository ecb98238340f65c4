#include "device_runtime.hpp"

#include <memtally/instrument.hpp>
#include <stdexcept>

using memtally::Access;
using memtally::BufferLock;
using memtally::OperationScope;

namespace {

constexpr const char* kKernels = R"(
#define EACH(i) const uint i = get_global_id(0); if (i >= n) return

// c += a * b. A factor is transposed by swapping its strides.
kernel void dense_product(uint n, uint width, uint depth, global const float* a, uint a_row, uint a_column,
                          global const float* b, uint b_row, uint b_column, global float* c) {
  EACH(i);
  float sum = 0;
  for (uint k = 0; k < depth; ++k) sum += a[i / width * a_row + k * a_column] * b[k * b_row + i % width * b_column];
  c[i] += sum;
}
kernel void sparse_product(uint n, uint width, global const uint* offsets, global const uint* columns,
                           global const float* a, global const float* b, global float* c) {
  EACH(i);
  for (uint k = offsets[i / width]; k < offsets[i / width + 1]; ++k) c[i] += a[k] * b[columns[k] * width + i % width];
}
kernel void add_scaled(uint n, global float* y, float factor, global const float* x) { EACH(i); y[i] += factor * x[i]; }
kernel void gate(uint n, global float* y, global const float* x) { EACH(i); if (x[i] <= 0) y[i] = 0; }
)";

void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error("OpenCL error " + std::to_string(status));
}

cl_mem memory(memtally::DeviceBlock block) { return memtally::OpenClDevice::memory(block); }

}  // namespace

// The host has doubles and the kernels take floats. What is evicted waits in the shadow store, unconverted.
DeviceRuntime::DeviceRuntime(memtally::OpenClDevice& device)
    : device_(device),
      pool_(device, {.narrow = true, .shadow_bytes = 4 << 20}),
      program_(device.build(kKernels)) {}

template <class... Arguments>
void DeviceRuntime::launch(const char* operation, const char* kernel_name, cl_uint items,
                           Arguments... arguments) {
  const uint64_t start_ns = memtally::monotonic_ns();
  cl_int status = CL_SUCCESS;
  const std::shared_ptr<_cl_kernel> kernel(clCreateKernel(program_, kernel_name, &status), clReleaseKernel);
  check(status);
  cl_uint index = 0;
  check(clSetKernelArg(kernel.get(), index++, sizeof items, &items));
  // NOLINTNEXTLINE(bugprone-sizeof-expression): OpenCL does want the size of a handle
  (check(clSetKernelArg(kernel.get(), index++, sizeof(Arguments), &arguments)), ...);
  const size_t group = 64, rounded = (items + group - 1) / group * group;
  check(clEnqueueNDRangeKernel(device_.queue(), kernel.get(), 1, nullptr, &rounded, &group, 0, nullptr,
                               nullptr));
  check(clFinish(device_.queue()));
  device_.statistics().record({.time_ns = memtally::monotonic_ns() - start_ns, .operation = operation});
}

DeviceRuntime::Tensor DeviceRuntime::multiply(std::string_view name, const Tensor& left, const Tensor& right,
                                              Transpose transpose) {
  const OperationScope scope("multiply", "BLAS");
  const BufferLock a(pool_, left.buffer, Access::read, "multiply"),
      b(pool_, right.buffer, Access::read, "multiply");
  const bool flip_a = transpose == Transpose::first, flip_b = transpose == Transpose::second;
  const cl_uint height = flip_a ? a->columns : a->rows, width = flip_b ? b->rows : b->columns;

  Tensor product(pool_, pool_.create(name, height, width, memtally::Precision::f64));
  const BufferLock c(pool_, product.buffer, Access::update, "multiply");
  if (a->is_sparse)
    launch("multiply", "sparse_product", height * width, width, memory(a->row_offsets),
           memory(a->column_indices), memory(a->values), memory(b->values), memory(c->values));
  else
    launch("multiply", "dense_product", height * width, width, flip_a ? a->rows : a->columns,  //
           memory(a->values), flip_a ? 1 : a->columns, flip_a ? a->columns : 1,                //
           memory(b->values), flip_b ? 1 : b->columns, flip_b ? b->columns : 1, memory(c->values));
  return product;
}

void DeviceRuntime::add(Tensor& sum, double factor, const Tensor& term) {
  const OperationScope scope("add", "elementwise");
  const BufferLock y(pool_, sum.buffer, Access::update, "add"), x(pool_, term.buffer, Access::read, "add");
  launch("add", "add_scaled", y->value_count, memory(y->values), static_cast<float>(factor),
         memory(x->values));
}

void DeviceRuntime::relu(Tensor& tensor) {
  const OperationScope scope("relu", "elementwise");
  const BufferLock y(pool_, tensor.buffer, Access::update, "relu");
  launch("relu", "gate", y->value_count, memory(y->values), memory(y->values));
}

void DeviceRuntime::relu_backward(Tensor& error, const Tensor& output) {
  const OperationScope scope("relu_backward", "elementwise");
  const BufferLock y(pool_, error.buffer, Access::update, "relu_backward"),
      x(pool_, output.buffer, Access::read, "relu_backward");
  launch("relu_backward", "gate", y->value_count, memory(y->values), memory(x->values));
}

void DeviceRuntime::to_sparse(Tensor& tensor) {
  const OperationScope scope("to_sparse", "layout");
  pool_.to_sparse(tensor.buffer, "to_sparse");
}

void DeviceRuntime::to_dense(Tensor& tensor) {
  const OperationScope scope("to_dense", "layout");
  pool_.to_dense(tensor.buffer, "to_dense");
}
