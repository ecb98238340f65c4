// Reaches OpenCL through dlopen and dlsym alone, which preloaded wrappers would miss.
// With an argument, it closes the loader while a command is still waiting, and then opens it again.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>

#define LOOK_UP(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

namespace {

struct Session {
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_mem buffer = nullptr;

  Session() {
    cl_platform_id platform = nullptr;
    LOOK_UP(clGetPlatformIDs)(1, &platform, nullptr);
    LOOK_UP(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
    context = LOOK_UP(clCreateContext)(nullptr, 1, &device, nullptr, nullptr, nullptr);
    buffer = LOOK_UP(clCreateBuffer)(context, CL_MEM_READ_WRITE, 12345, nullptr, nullptr);
  }

  void close_before_a_command_ends() const {
    static const char kBytes[100] = {};
    cl_command_queue queue = LOOK_UP(clCreateCommandQueueWithProperties)(context, device, nullptr, nullptr);
    cl_event gate = LOOK_UP(clCreateUserEvent)(context, nullptr);
    LOOK_UP(clEnqueueWriteBuffer)(queue, buffer, CL_FALSE, 0, sizeof kBytes, kBytes, 1, &gate, nullptr);
    LOOK_UP(clFlush)(queue);
    dlclose(library);
    // Every handle begins with the driver's own table, which needs no loader.
    const cl_icd_dispatch* const driver = *reinterpret_cast<cl_icd_dispatch**>(gate);
    driver->clSetUserEventStatus(gate, CL_COMPLETE);
    driver->clFinish(queue);
  }
};

}  // namespace

int main(int argc, char** /*argv*/) {
  if (argc > 1) Session().close_before_a_command_ends();
  return Session().buffer ? 0 : 1;
}
