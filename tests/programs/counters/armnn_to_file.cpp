// Has Arm NN write its profiling packets to a file instead of a socket. Link with -larmnn.
#include <armnn/IRuntime.hpp>
#include <chrono>
#include <thread>

int main(int, char** argv) {
  armnn::IRuntime::CreationOptions options;
  options.m_ProfilingOptions.m_EnableProfiling = true;
  options.m_ProfilingOptions.m_TimelineEnabled = true;
  options.m_ProfilingOptions.m_FileOnly = true;
  options.m_ProfilingOptions.m_OutgoingCaptureFile = argv[1];
  const auto runtime = armnn::IRuntime::Create(options);
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
}
