# Finds every library but LLVM.

find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)

if(NORMC_BUILD_PYTHON)
  # CMake 3.25 knows no stable ABI, but scikit-build-core brings a newer FindPython.
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
               ${SKBUILD_SABI_COMPONENT})
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
    OUTPUT_VARIABLE tvm_ffi_dir OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

# Distributions ship a DLPack too old for the C exchange table, so the header
# comes from apache-tvm-ffi, the package of DLPack's maintainers.
find_file(NORMC_DLPACK_HEADER dlpack/dlpack.h HINTS "${tvm_ffi_dir}/include"
          NO_CACHE)
if(NORMC_DLPACK_HEADER)
  file(STRINGS "${NORMC_DLPACK_HEADER}" has_exchange_table
       REGEX "struct DLPackExchangeAPI ")
endif()
if(NOT has_exchange_table)
  message(FATAL_ERROR "normc needs dlpack.h 1.2 or later. Run `pip install "
                      "apache-tvm-ffi`, or set NORMC_DLPACK_HEADER to the file.")
endif()
configure_file("${NORMC_DLPACK_HEADER}"
               "${PROJECT_BINARY_DIR}/generated/normc/dlpack.h" COPYONLY)
