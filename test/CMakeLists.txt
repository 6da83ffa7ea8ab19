find_package(GTest REQUIRED)
find_program(NORMC_LIT NAMES lit llvm-lit HINTS "${LLVM_TOOLS_BINARY_DIR}" REQUIRED)

add_executable(normc-unit-tests
  compiler/Frontend/ParserTest.cpp
  runtime/Devices/SimulatedBlockTest.cpp
  runtime/Jit/DiskCacheTest.cpp
  runtime/Launch/OverlapTest.cpp
  runtime/Launch/SignatureTest.cpp
  runtime/Schedule/SchedulerTest.cpp)
target_link_libraries(normc-unit-tests PRIVATE normc-jit GTest::gmock_main)
add_test(NAME unit COMMAND normc-unit-tests)

# Apart from the others, so that it sees only what the library exports.
add_executable(normc-api-tests runtime/Api/ApiTest.cpp runtime/Api/BackwardTest.cpp
               runtime/Api/ThreadsTest.cpp)
target_link_libraries(normc-api-tests PRIVATE normc GTest::gmock_main)
add_test(NAME api COMMAND normc-api-tests)

add_test(NAME drivers COMMAND normc-driver-tests)
set(NORMC_CUDA_HEADERS "" CACHE PATH "The folder of cuda.h")
set(NORMC_HIP_HEADERS "" CACHE PATH "The folder of hip/hip_runtime_api.h, from ROCm 7")
if(NORMC_CUDA_HEADERS AND NORMC_HIP_HEADERS)
  # Linking these makes them the drivers that the library then opens.
  add_library(fake-cuda SHARED runtime/Devices/FakeCuda.cpp)
  add_library(fake-hip SHARED runtime/Devices/FakeHip.cpp)
  set_target_properties(fake-cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  set_target_properties(fake-hip PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7)
  set_target_properties(fake-cuda fake-hip PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_include_directories(fake-cuda SYSTEM PRIVATE "${NORMC_CUDA_HEADERS}")
  target_include_directories(fake-hip SYSTEM PRIVATE "${NORMC_HIP_HEADERS}")
  target_compile_definitions(fake-hip PRIVATE __HIP_PLATFORM_AMD__)
  target_link_libraries(fake-hip PRIVATE nlohmann_json::nlohmann_json)
  add_executable(normc-driver-tests runtime/Devices/ContextTest.cpp
                 runtime/Devices/DriverTest.cpp)
  target_compile_definitions(normc-driver-tests PRIVATE
                             NORMC_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  target_link_libraries(normc-driver-tests PRIVATE normc fake-cuda fake-hip GTest::gmock_main)
else()
  set_tests_properties(drivers PROPERTIES DISABLED ON)
endif()

add_subdirectory(fuzz)

add_test(NAME lit COMMAND "${NORMC_LIT}" -v "${CMAKE_CURRENT_SOURCE_DIR}"
  "-Dbuild=${PROJECT_BINARY_DIR}" "-Dllvm_tools=${LLVM_TOOLS_BINARY_DIR}")

# Built here for the linters. test_prefix.py builds them as a user would, and checks them.
add_subdirectory("${PROJECT_SOURCE_DIR}/docs/examples" examples)
add_executable(normc-bench-launches "${PROJECT_SOURCE_DIR}/tools/bench/embedded/launches.cpp")
target_link_libraries(normc-bench-launches PRIVATE normc)

add_test(NAME example COMMAND embed)
set_tests_properties(example PROPERTIES
  PASS_REGULAR_EXPRESSION "^0.8485 1.1314 -0.2000 1.4000\n$"
  ENVIRONMENT "NORMC_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")
