# Apart from the unit tests, which also run under sanitizers that an OpenCL driver does not pass.
find_package(OpenCL 1.2 REQUIRED)
add_executable(opencl_device_test opencl_device_test.cpp)
set_target_properties(opencl_device_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(opencl_device_test PRIVATE ../unit)
target_compile_definitions(opencl_device_test PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_compile_options(opencl_device_test PRIVATE -O0)
target_link_libraries(opencl_device_test PRIVATE memtally::pool OpenCL::OpenCL GTest::gtest_main)
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  gtest_discover_tests(opencl_device_test DISCOVERY_MODE PRE_TEST
                       PROPERTIES TIMEOUT 120 ENVIRONMENT POCL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/pocl)
endif()
