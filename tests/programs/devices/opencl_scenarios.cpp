// opencl_scenarios NAME: runs one scenario. tests/e2e/test_opencl.py has the totals that each must give.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memtally/clock.hpp>
#include <memtally/device_statistics.hpp>
#include <string_view>
#include <vector>

namespace {

constexpr size_t kMiB = 1 << 20;
cl_platform_id platform;
cl_device_id device;
cl_context context;
cl_command_queue queue;
alignas(4096) char host[kMiB];

void ok(cl_int status) {
  if (status == CL_SUCCESS) return;
  std::fprintf(stderr, "OpenCL error %d\n", status);
  std::exit(1);
}

cl_mem buffer(size_t bytes, cl_mem_flags flags = 0) {
  return clCreateBuffer(context, flags, bytes, flags ? host : nullptr, nullptr);
}
cl_mem short_lived() { return buffer(1000); }
cl_mem never_released() { return buffer(30); }
void ask_too_much() { buffer(kMiB * kMiB); }

void lifetime() {
  cl_mem parent = short_lived();
  const cl_buffer_region region{0, 100};
  cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
  ok(clReleaseMemObject(parent));
  ok(clReleaseMemObject(buffer(200, CL_MEM_COPY_HOST_PTR)));  // The peak, since `part` holds its parent.
  ok(clReleaseMemObject(part));
  never_released();
  ok(clReleaseMemObject(buffer(kMiB, CL_MEM_USE_HOST_PTR)));
  ask_too_much();
  // Mistakes, which are not failed requests for memory.
  cl_int status = CL_SUCCESS;
  clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 64 * kMiB, nullptr, &status);
  ok(status - CL_INVALID_HOST_PTR);
  buffer(0);
}

void commands() {
  cl_mem a = buffer(4096), b = buffer(4096);
  const size_t origin[3] = {}, rectangle[3] = {16, 4, 2}, pixels[3] = {8, 8, 1};
  ok(clEnqueueFillBuffer(queue, a, host, 4, 0, 4096, 0, nullptr, nullptr));
  ok(clEnqueueWriteBufferRect(queue, a, CL_FALSE, origin, origin, rectangle, 0, 0, 0, 0, host, 0, nullptr,
                              nullptr));
  ok(clEnqueueCopyBuffer(queue, a, b, 0, 0, 1000, 0, nullptr, nullptr));
  void* const mapped =
      clEnqueueMapBuffer(queue, b, CL_TRUE, CL_MAP_READ, 0, 77, 0, nullptr, nullptr, nullptr);
  ok(clEnqueueUnmapMemObject(queue, b, mapped, 0, nullptr, nullptr));
  ok(clEnqueueReadBuffer(queue, b, CL_TRUE, 0, 8192, host, 0, nullptr, nullptr) - CL_INVALID_VALUE);
  if (clEnqueueMapBuffer(queue, b, CL_TRUE, CL_MAP_READ, 0, 8192, 0, nullptr, nullptr, nullptr)) std::exit(1);

  const cl_image_format format{CL_RGBA, CL_FLOAT};
  const cl_image_desc shape{.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
  cl_mem image = clCreateImage(context, 0, &format, &shape, nullptr, nullptr);
  ok(clEnqueueReadImage(queue, image, CL_TRUE, origin, pixels, 0, 0, host, 0, nullptr, nullptr));
}

void shared_memory() {
  char* const a = static_cast<char*>(clSVMAlloc(context, CL_MEM_READ_WRITE, 1000, 0));
  void* b = clSVMAlloc(context, CL_MEM_READ_WRITE, 500, 0);
  clSVMAlloc(context, CL_MEM_READ_WRITE, 0, 0);
  clSVMAlloc(context, CL_MEM_READ_WRITE, kMiB * kMiB, 0);
  ok(clEnqueueSVMMemcpy(queue, CL_TRUE, a + 100, host, 10, 0, nullptr, nullptr));
  ok(clEnqueueSVMMemcpy(queue, CL_TRUE, b, a, 20, 0, nullptr, nullptr));
  ok(clEnqueueSVMMemcpy(queue, CL_TRUE, host, b, 30, 0, nullptr, nullptr));
  clSVMFree(context, a);
  ok(clEnqueueSVMFree(queue, 1, &b, nullptr, nullptr, 0, nullptr, nullptr));
}

void backing() {
  buffer(kMiB, CL_MEM_COPY_HOST_PTR);
  ok(clEnqueueWriteBuffer(queue, buffer(2 * kMiB), CL_TRUE, 0, 1, host, 0, nullptr, nullptr));
}

void cancelled() {
  cl_event gate = clCreateUserEvent(context, nullptr);
  ok(clEnqueueWriteBuffer(queue, buffer(64), CL_FALSE, 0, 64, host, 1, &gate, nullptr));
  ok(clSetUserEventStatus(gate, -1));
}

void extension() { clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueCommandBufferKHR"); }

/// Prints all that a program can learn about a queue's profiling.
void describe(cl_command_queue described) {
  cl_command_queue_properties bits = 0;
  ok(clGetCommandQueueInfo(described, CL_QUEUE_PROPERTIES, sizeof bits, &bits, nullptr));
  size_t bytes = 0;
  ok(clGetCommandQueueInfo(described, CL_QUEUE_PROPERTIES_ARRAY, 0, nullptr, &bytes));
  std::vector<cl_queue_properties> list(bytes / sizeof(cl_queue_properties));
  ok(clGetCommandQueueInfo(described, CL_QUEUE_PROPERTIES_ARRAY, bytes, list.data(), nullptr));
  cl_event event = nullptr;
  ok(clEnqueueWriteBuffer(described, buffer(8), CL_TRUE, 0, 8, host, 0, nullptr, &event));
  ok(clFinish(described));
  ok(clReleaseCommandQueue(described));
  cl_ulong end = 0;
  std::printf("bits %lu, profiling %d, list", bits,
              clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr));
  for (const cl_queue_properties word : list) std::printf(" %lu", word);
  std::puts("");
  ok(clReleaseEvent(event));
}

void queues() {
  for (const cl_queue_properties bits :
       {0, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE}) {
    describe(clCreateCommandQueue(context, device, bits, nullptr));
    const cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, bits, 0};
    describe(clCreateCommandQueueWithProperties(context, device, list, nullptr));
  }
  const cl_queue_properties empty[] = {0}, wrong[] = {12345, 1, 0};
  describe(clCreateCommandQueueWithProperties(context, device, empty, nullptr));
  describe(clCreateCommandQueueWithProperties(context, device, nullptr, nullptr));
  cl_int error = 0;
  clCreateCommandQueueWithProperties(context, device, wrong, &error);
  std::printf("error %d\n", error);
}

/// It reports its own work, under names that the driver does not know.
void runtime() {
  using Kind = memtally::DeviceEvent::Kind;
  memtally::DeviceStatistics statistics("accelerator", "mine");
  for (int i = 0; i < 4; ++i) {
    const uint64_t begin_ns = memtally::monotonic_ns();
    cl_mem block = buffer(4096);
    statistics.record({Kind::allocation, memtally::monotonic_ns() - begin_ns, 4096});
    ok(clEnqueueWriteBuffer(queue, block, CL_TRUE, 0, 4096, host, 0, nullptr, nullptr));
    statistics.record({Kind::upload, 1, 4096});
    statistics.record({Kind::reuse, 0, 4096});
  }
  memtally::DeviceStatistics simulated("simulated");
  simulated.record({Kind::allocation, 1, 4096});
  simulated.record({Kind::operation, 700, 0, "gemm"});
}

}  // namespace

int main(int /*argc*/, char** argv) {
  ok(clGetPlatformIDs(1, &platform, nullptr));
  ok(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  const std::map<std::string_view, void (*)()> scenarios = {
      {"lifetime", lifetime}, {"commands", commands},   {"shared_memory", shared_memory},
      {"backing", backing},   {"cancelled", cancelled}, {"extension", extension},
      {"queues", queues},     {"runtime", runtime}};
  scenarios.at(argv[1])();
  ok(clFinish(queue));
}
