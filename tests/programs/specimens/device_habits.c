// The habits that findings about devices are about. Usage: device_habits HABIT [mended]
// With "mended", the program does the same work as the finding's remedy advises.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdlib.h>
#include <string.h>

#define SITE __attribute__((noinline, noipa))

enum { BYTES = 2 << 20 };

static int mended;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static char host[BYTES];

static void ok(cl_int status) {
  if (status != CL_SUCCESS) exit(3);
}

static cl_mem buffer(size_t bytes) {
  cl_int status;
  cl_mem made = clCreateBuffer(context, 0, bytes, NULL, &status);
  ok(status);
  return made;
}

SITE void dribble(void) {
  cl_mem rows = buffer(BYTES);
  const size_t piece = mended ? BYTES : 1024;
  for (size_t at = 0; at < BYTES; at += piece) {
    ok(clEnqueueWriteBuffer(queue, rows, CL_FALSE, at, piece, host + at, 0, NULL, NULL));
  }
  ok(clFinish(queue));
}

SITE void shuttle(void) {
  enum { STEPS = 400 };
  const char* source = "kernel void bump(global char* data) { ++data[0]; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  ok(clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_kernel bump = clCreateKernel(program, "bump", NULL);
  cl_mem data = buffer(BYTES);
  ok(clSetKernelArg(bump, 0, sizeof data, &data));
  for (int step = 1; step <= STEPS; step++) {
    if (!mended || step == 1) ok(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
    ok(clEnqueueNDRangeKernel(queue, bump, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
    if (!mended || step == STEPS)
      ok(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
  }
  ok(host[0] != (char)STEPS);
}

static cl_ulong duration_ns(cl_event event) {
  cl_ulong start, end;
  ok(clWaitForEvents(1, &event));
  ok(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
  ok(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
  ok(clReleaseEvent(event));
  return end - start;
}

// No bad habit: it copies for 30 ms, and computes for twice as long, by the device's own clock.
SITE void crunch(void) {
  const cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
  queue = clCreateCommandQueueWithProperties(context, device, timed, NULL);
  const char* source =
      "kernel void spin(volatile global char* data) { for (int i = 0; i < 1000000; i++) ++data[0]; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  ok(clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_kernel spin = clCreateKernel(program, "spin", NULL);
  cl_mem data = buffer(BYTES);
  ok(clSetKernelArg(spin, 0, sizeof data, &data));
  cl_event event;
  cl_ulong copying_ns = 0;
  for (; copying_ns < 30000000; copying_ns += duration_ns(event))
    ok(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES, host, 0, NULL, &event));
  for (cl_ulong computing_ns = 0; computing_ns < 2 * copying_ns; computing_ns += duration_ns(event))
    ok(clEnqueueNDRangeKernel(queue, spin, 1, NULL, &(size_t){1}, NULL, 0, NULL, &event));
}

SITE void grab(void) {
  cl_ulong most;
  ok(clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof most, &most, NULL));
  const size_t piece = mended ? most / 16 : 2 * most;
  for (size_t done = 0; done < 2 * most; done += piece) ok(clReleaseMemObject(buffer(piece)));
}

int main(int argc, char** argv) {
  cl_platform_id platform;
  ok(clGetPlatformIDs(1, &platform, NULL));
  ok(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  mended = argc > 2;
  if (strcmp(argv[1], "dribble") == 0) dribble();
  if (strcmp(argv[1], "shuttle") == 0) shuttle();
  if (strcmp(argv[1], "crunch") == 0) crunch();
  if (strcmp(argv[1], "grab") == 0) grab();
}
