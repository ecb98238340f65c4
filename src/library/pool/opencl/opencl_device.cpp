#include "memtally/opencl_device.hpp"

#include <CL/cl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include "library/pool/opencl/sparse_kernels.hpp"
#include "memtally/clock.hpp"
#include "memtally/error.hpp"

namespace memtally {
namespace {

template <class Handle, auto release>
using ClOwned =
    std::unique_ptr<std::remove_pointer_t<Handle>, std::integral_constant<decltype(release), release>>;

void check_cl(cl_int status, std::string_view call) {
  if (status != CL_SUCCESS)
    throw Error(ErrorCode::device_failure, fmt::format("{} failed with OpenCL error {}", call, status));
}

/// The answer of one of the clGet*Info functions, whose size is that of `T`.
template <class T, class Get, class Object>
T cl_info(Get get, Object object, cl_uint what) {
  T value{};
  check_cl(get(object, what, sizeof(T), &value, nullptr), "a query");  // NOLINT(bugprone-sizeof-expression)
  return value;
}

template <class Get, class... Subject>
std::string cl_text(Get get, Subject... subject) {
  size_t size = 0;
  check_cl(get(subject..., 0, nullptr, &size), "a query");
  std::vector<char> text(size + 1);
  check_cl(get(subject..., size, text.data(), nullptr), "a query");
  return text.data();
}

cl_device_id first_cl_device() {
  std::array<cl_platform_id, 32> platforms{};
  cl_uint count = 0;
  if (clGetPlatformIDs(platforms.size(), platforms.data(), &count) != CL_SUCCESS) count = 0;
  for (const cl_device_type type : {cl_device_type{CL_DEVICE_TYPE_GPU}, cl_device_type{CL_DEVICE_TYPE_ALL}})
    for (cl_platform_id platform : std::span(platforms).first(std::min<size_t>(count, platforms.size())))
      if (cl_device_id device = nullptr; clGetDeviceIDs(platform, type, 1, &device, nullptr) == CL_SUCCESS)
        return device;
  throw Error(ErrorCode::device_failure,
              "there is no OpenCL device: install a driver, such as pocl-opencl-icd");
}

bool means_no_room(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
         status == CL_OUT_OF_HOST_MEMORY || status == CL_INVALID_BUFFER_SIZE;
}

}  // namespace

struct OpenClDevice::State {
  State() : device(first_cl_device()) {
    cl_int status = CL_SUCCESS;
    context.reset(clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status));
    check_cl(status, "clCreateContext");
    queue.reset(clCreateCommandQueue(context.get(), device, 0, &status));
    check_cl(status, "clCreateCommandQueue");
  }

  explicit State(cl_command_queue shared) {
    if (!shared || cl_info<cl_command_queue_properties>(clGetCommandQueueInfo, shared, CL_QUEUE_PROPERTIES) &
                       CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
      throw Error(ErrorCode::invalid_argument, "the pool needs an in-order command queue");
    device = cl_info<cl_device_id>(clGetCommandQueueInfo, shared, CL_QUEUE_DEVICE);
    context.reset(cl_info<cl_context>(clGetCommandQueueInfo, shared, CL_QUEUE_CONTEXT));
    clRetainContext(context.get());
    queue.reset(shared);
    clRetainCommandQueue(shared);
  }

  /// Runs one of kSparseKernels to its end. They are built when first needed: most runtimes never do.
  template <class... Arguments>
  void convert(OpenClDevice& owner, Precision precision, const char* name, size_t items,
               Arguments... arguments) {
    const std::lock_guard lock(sparse_mutex);
    cl_program& program = sparse_programs.at(static_cast<size_t>(precision));
    if (!program)
      program =
          owner.build(pool::kSparseKernels, precision == Precision::f32 ? "-DREAL=float" : "-DREAL=double");
    cl_int status = CL_SUCCESS;
    const ClOwned<cl_kernel, clReleaseKernel> kernel(clCreateKernel(program, name, &status));
    check_cl(status, "clCreateKernel");
    cl_uint index = 0;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a cl_mem is passed by its own size.
    (check_cl(clSetKernelArg(kernel.get(), index++, sizeof(Arguments), &arguments), "clSetKernelArg"), ...);

    // Some drivers compile a kernel anew for each size of work group, so keep to one.
    size_t group = 0;
    check_cl(clGetKernelWorkGroupInfo(kernel.get(), device, CL_KERNEL_WORK_GROUP_SIZE, sizeof group, &group,
                                      nullptr),
             "clGetKernelWorkGroupInfo");
    group = std::min<size_t>(group, 64);
    const size_t rounded = (items / group + 1) * group;
    check_cl(
        clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &rounded, &group, 0, nullptr, nullptr),
        name);
    check_cl(clFinish(queue.get()), name);
  }

  const uint64_t start_ns = monotonic_ns();
  cl_device_id device = nullptr;
  ClOwned<cl_context, clReleaseContext> context;
  ClOwned<cl_command_queue, clReleaseCommandQueue> queue;
  uint64_t budget_bytes = 0;

  std::mutex mutex;
  uint64_t used_bytes = 0;
  std::vector<ClOwned<cl_program, clReleaseProgram>> programs;

  std::mutex sparse_mutex;
  std::array<cl_program, 2> sparse_programs{};  // By precision.
};

OpenClDevice::OpenClDevice(uint64_t budget_bytes) : OpenClDevice(std::make_unique<State>(), budget_bytes) {}

OpenClDevice::OpenClDevice(cl_command_queue queue, uint64_t budget_bytes)
    : OpenClDevice(std::make_unique<State>(queue), budget_bytes) {}

OpenClDevice::OpenClDevice(std::unique_ptr<State> state, uint64_t budget_bytes)
    : PoolDevice(cl_text(clGetDeviceInfo, state->device, CL_DEVICE_NAME), "opencl"),
      state_(std::move(state)) {
  const auto capacity = cl_info<cl_ulong>(clGetDeviceInfo, state_->device, CL_DEVICE_GLOBAL_MEM_SIZE);
  state_->budget_bytes = budget_bytes ? std::min<uint64_t>(budget_bytes, capacity) : capacity;
  statistics().record({.kind = DeviceEvent::Kind::device_init, .time_ns = monotonic_ns() - state_->start_ns});
}

OpenClDevice::~OpenClDevice() { clFinish(queue()); }

cl_context OpenClDevice::context() const { return state_->context.get(); }

cl_command_queue OpenClDevice::queue() const { return state_->queue.get(); }

cl_mem OpenClDevice::memory(DeviceBlock block) {
  return reinterpret_cast<cl_mem>(static_cast<uintptr_t>(block));
}

cl_program OpenClDevice::build(const std::string& source, const std::string& options) {
  const uint64_t start_ns = monotonic_ns();
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  ClOwned<cl_program, clReleaseProgram> program(
      clCreateProgramWithSource(context(), 1, &text, nullptr, &status));
  check_cl(status, "clCreateProgramWithSource");
  status = clBuildProgram(program.get(), 1, &state_->device, options.c_str(), nullptr, nullptr);
  if (status != CL_SUCCESS)
    throw Error(
        ErrorCode::device_failure,
        fmt::format("clBuildProgram failed with OpenCL error {}\n{}", status,
                    cl_text(clGetProgramBuildInfo, program.get(), state_->device, CL_PROGRAM_BUILD_LOG)));
  statistics().record({.kind = DeviceEvent::Kind::library_init, .time_ns = monotonic_ns() - start_ns});
  const std::lock_guard lock(state_->mutex);
  return state_->programs.emplace_back(std::move(program)).get();
}

DeviceBlock OpenClDevice::allocate(uint64_t bytes) {
  const std::lock_guard lock(state_->mutex);
  if (bytes > state_->budget_bytes - state_->used_bytes) return DeviceBlock::none;
  cl_int status = CL_SUCCESS;
  ClOwned<cl_mem, clReleaseMemObject> buffer(
      clCreateBuffer(context(), CL_MEM_READ_WRITE, bytes, nullptr, &status));
  // Drivers take the memory at a buffer's first use. Make that now, while the ladder can still act on a
  // refusal.
  if (cl_mem handle = buffer.get())
    status = clEnqueueMigrateMemObjects(queue(), 1, &handle, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0,
                                        nullptr, nullptr);
  if (status == CL_SUCCESS) status = clFinish(queue());
  if (means_no_room(status)) return DeviceBlock::none;
  check_cl(status, "allocating a buffer");
  state_->used_bytes += bytes;
  return DeviceBlock{reinterpret_cast<uintptr_t>(buffer.release())};
}

void OpenClDevice::free(DeviceBlock block, uint64_t bytes) noexcept {
  clFinish(queue());  // A queued kernel would keep the memory.
  clReleaseMemObject(memory(block));
  const std::lock_guard lock(state_->mutex);
  state_->used_bytes -= bytes;
}

void OpenClDevice::zero(DeviceBlock block, uint64_t bytes) {
  const cl_uint zeros = 0;
  const size_t pattern_bytes = bytes % sizeof zeros ? 1 : sizeof zeros;
  check_cl(clEnqueueFillBuffer(queue(), memory(block), &zeros, pattern_bytes, 0, bytes, 0, nullptr, nullptr),
           "clEnqueueFillBuffer");
  check_cl(clFinish(queue()), "clEnqueueFillBuffer");
}

void OpenClDevice::upload(DeviceBlock block, std::span<const std::byte> from) {
  check_cl(
      clEnqueueWriteBuffer(queue(), memory(block), CL_TRUE, 0, from.size(), from.data(), 0, nullptr, nullptr),
      "clEnqueueWriteBuffer");
}

void OpenClDevice::download(DeviceBlock block, std::span<std::byte> to) {
  check_cl(clEnqueueReadBuffer(queue(), memory(block), CL_TRUE, 0, to.size(), to.data(), 0, nullptr, nullptr),
           "clEnqueueReadBuffer");
}

uint64_t OpenClDevice::free_bytes() const {
  const std::lock_guard lock(state_->mutex);
  return state_->budget_bytes - state_->used_bytes;
}

uint64_t OpenClDevice::total_bytes() const { return state_->budget_bytes; }

void OpenClDevice::sparse_to_dense(const DeviceMatrix& sparse, const DeviceMatrix& dense) {
  state_->convert(*this, dense.precision, "sparse_to_dense", dense.rows, dense.rows, dense.columns,
                  memory(sparse.row_offsets), memory(sparse.column_indices), memory(sparse.values),
                  memory(dense.values));
}

uint32_t OpenClDevice::count_nonzeros(const DeviceMatrix& dense, DeviceBlock row_offsets) {
  state_->convert(*this, dense.precision, "count_nonzeros", dense.rows, dense.rows, dense.columns,
                  memory(dense.values), memory(row_offsets));
  state_->convert(*this, dense.precision, "sum_offsets", 1, dense.rows, memory(row_offsets));
  uint32_t count = 0;
  check_cl(clEnqueueReadBuffer(queue(), memory(row_offsets), CL_TRUE, dense.rows * sizeof count, sizeof count,
                               &count, 0, nullptr, nullptr),
           "clEnqueueReadBuffer");
  return count;
}

void OpenClDevice::dense_to_sparse(const DeviceMatrix& dense, const DeviceMatrix& sparse) {
  state_->convert(*this, dense.precision, "dense_to_sparse", dense.rows, dense.rows, dense.columns,
                  memory(sparse.row_offsets), memory(sparse.column_indices), memory(sparse.values),
                  memory(dense.values));
}

}  // namespace memtally
