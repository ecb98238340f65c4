#include "memtally/opencl_device.hpp"

#include <CL/cl.h>
#include <gtest/gtest.h>

#include "error_code.hpp"
#include "memtally/buffer_pool.hpp"

namespace memtally {
namespace {

template <class T>
void expect_conversions_like_the_hosts(BufferPool& pool) {
  // More rows than a work group, some of them empty, and two entries at one place.
  Matrix coo{
      70, 5, std::vector<T>{1.5, -2, 0.25, 7, 1}, Matrix::Layout::coo, {69, 3, 3, 0, 69}, {4, 2, 0, 1, 4}};
  for (const Matrix& matrix : {coo, Matrix{2, 3, std::vector<T>{}, Matrix::Layout::coo}}) {
    const PoolBuffer buffer = pool.create("matrix", matrix);
    pool.to_dense(buffer);
    EXPECT_EQ(*pool.read(buffer), matrix.to_dense());
    pool.to_sparse(buffer);
    EXPECT_EQ(*pool.read(buffer), matrix.to_dense().to_csr());
  }
}

TEST(OpenClDevice, ConvertsAsTheHostDoes) {
  OpenClDevice device;
  BufferPool pool(device);
  expect_conversions_like_the_hosts<float>(pool);
  expect_conversions_like_the_hosts<double>(pool);
  EXPECT_GT(device.statistics().counters().library_init_time, 0);
}

TEST(OpenClDevice, KeepsToItsBudgetOnASharedQueue) {
  const OpenClDevice owner;
  OpenClDevice device(owner.queue(), 100);
  EXPECT_EQ(device.context(), owner.context());
  BufferPool pool(device);
  const Matrix matrix{4, 4, std::vector<float>(16, 3)};
  const PoolBuffer buffer = pool.create("evicted", matrix);
  pool.acquire(buffer, Access::update);
  EXPECT_EQ(device.free_bytes(), 36);
  EXPECT_THROW(pool.allocate_scratch(99), OutOfDeviceMemory);
  pool.release(buffer);

  std::vector<std::byte> bytes(99, std::byte{1});
  device.download(pool.allocate_scratch(99, true).block, bytes);
  EXPECT_EQ(bytes, std::vector<std::byte>(99));
  EXPECT_EQ(*pool.read(buffer), matrix);
}

TEST(OpenClDevice, ADriversRefusalIsALackOfRoom) {
  OpenClDevice device;
  cl_device_id id = nullptr;
  cl_ulong largest = 0;
  clGetCommandQueueInfo(device.queue(), CL_QUEUE_DEVICE, sizeof(void*), &id, nullptr);
  ASSERT_EQ(clGetDeviceInfo(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof largest, &largest, nullptr), CL_SUCCESS);
  EXPECT_EQ(device.allocate(largest + 1), DeviceBlock::none);
  EXPECT_EQ(device.free_bytes(), device.total_bytes());
}

TEST(OpenClDevice, ErrorsNameTheirCause) {
  EXPECT_OUTCOME(OpenClDevice(nullptr, 0).queue(), "invalid_argument");
  try {
    OpenClDevice().build("kernel void broken() { misspelt(); }");
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("misspelt"), std::string::npos) << error.what();
  }
}

}  // namespace
}  // namespace memtally
