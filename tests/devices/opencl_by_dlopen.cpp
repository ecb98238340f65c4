// Reaches OpenCL through dlopen and dlsym alone, which preloaded wrappers would miss.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>

#define LOOK_UP(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

int main() {
  void* const library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  LOOK_UP(clGetPlatformIDs)(1, &platform, nullptr);
  LOOK_UP(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  cl_context context = LOOK_UP(clCreateContext)(nullptr, 1, &device, nullptr, nullptr, nullptr);
  return LOOK_UP(clCreateBuffer)(context, CL_MEM_READ_WRITE, 12345, nullptr, nullptr) ? 0 : 1;
}
