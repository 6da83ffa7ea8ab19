# Defaults for a build that names no tools, such as pip's. It runs before project().

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  # LLVM's own clang finds its lld, and compiles MLIR's headers sooner than GCC.
  # An unset variable must add no place: it would name /bin, and the system's older clang.
  set(llvm_tools "")
  foreach(mlir_dir IN ITEMS ${MLIR_DIR} $ENV{MLIR_DIR})
    list(APPEND llvm_tools "${mlir_dir}/../../../bin")
  endforeach()
  foreach(prefix IN ITEMS $ENV{LLVM_PREFIX} /usr/lib/llvm-22)
    list(APPEND llvm_tools "${prefix}/bin")
  endforeach()
  find_program(NORMC_CLANG clang++ NO_DEFAULT_PATH PATHS ${llvm_tools})
  if(NORMC_CLANG)
    string(REGEX REPLACE "[+][+]$" "" c_compiler "${NORMC_CLANG}")
    set(CMAKE_C_COMPILER "${c_compiler}" CACHE FILEPATH "")
    set(CMAKE_CXX_COMPILER "${NORMC_CLANG}" CACHE FILEPATH "")
  endif()
endif()

find_program(NORMC_CCACHE ccache)
if(NORMC_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # With the checkout's place left out of the hash, every clone hits the same entries.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${CMAKE_CURRENT_SOURCE_DIR}"
      CCACHE_NOHASHDIR=1 "${NORMC_CCACHE}")
endif()
