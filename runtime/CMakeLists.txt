# The half of the runtime that has no LLVM.
add_library(normc-launch STATIC
  Artifact/ArtifactFile.cpp
  Artifact/Index.cpp
  Artifact/Loading.cpp
  Artifact/Matching.cpp
  Artifact/Migration.cpp
  Artifact/StoredKernel.cpp
  Devices/Buffer.cpp
  Devices/Cuda.cpp
  Devices/CudaCapture.cpp
  Devices/Gpu.cpp
  Devices/GpuDriver.cpp
  Devices/Hip.cpp
  Devices/Host.cpp
  Devices/HostThreads.cpp
  Devices/LoadedKernel.cpp
  Devices/SharedObject.cpp
  Devices/SimulatedBlock.cpp
  Devices/SimulatedFloats.cpp
  Devices/SimulatedIntrinsics.cpp
  Devices/Simulator.cpp
  Devices/Staging.cpp
  Devices/Warnings.cpp
  Launch/BoundArguments.cpp
  Launch/BoundCall.cpp
  Launch/Broadcast.cpp
  Launch/Derivative.cpp
  Launch/ForkGuard.cpp
  Launch/Kernel.cpp
  Launch/Overlap.cpp
  Launch/Partials.cpp
  Launch/Place.cpp
  Launch/PointerBinding.cpp
  Launch/Program.cpp
  Launch/RowBinding.cpp
  Launch/Scratch.cpp
  Launch/SharedCode.cpp
  Launch/Signature.cpp
  Launch/Tape.cpp
  Launch/TensorBinding.cpp
  Launch/View.cpp)
target_link_libraries(normc-launch PUBLIC normc-support Boost::context
                      Threads::Threads ${CMAKE_DL_LIBS})

# A launch crosses most of these files, and should cost well under a microsecond.
target_compile_options(normc-launch PRIVATE $<$<CXX_COMPILER_ID:Clang>:-flto=thin>)

add_library(normc-jit STATIC
  Aot/ArtifactBuilder.cpp
  Aot/CSource.cpp
  Aot/Description.cpp
  Aot/OpenShapes.cpp
  Aot/ShapeText.cpp
  Jit/BackwardExample.cpp
  Jit/Derivation.cpp
  Jit/Digest.cpp
  Jit/DiskCache.cpp
  Jit/HostLinker.cpp
  Jit/Inspect.cpp
  Jit/Interruptible.cpp
  Jit/JitKernel.cpp
  Jit/Preloads.cpp
  Jit/Ptxas.cpp
  Jit/Race.cpp
  Jit/Targets.cpp
  Jit/Steps.cpp
  Jit/TensorPrograms.cpp
  Jit/Trial.cpp
  Jit/Tuner.cpp
  Jit/TuningTable.cpp
  Jit/Variants.cpp
  Schedule/Candidates.cpp
  Schedule/CostModel.cpp
  Schedule/RowThreads.cpp
  Schedule/Scheduler.cpp
  Schedule/Search.cpp)
target_link_libraries(normc-jit PUBLIC normc-compiler normc-launch)
normc_link_llvm(normc-jit LLVM orcjit)
# The disk cache tells builds of the compiler apart by this hash.
target_link_options(normc-jit INTERFACE LINKER:--build-id=fast)

file(GLOB kernel_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/*.py")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
foreach(path ${kernel_files})
  cmake_path(GET path FILENAME name)
  file(READ "${path}" text)
  string(APPEND library_files "{\"kernels/${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(CONFIGURE OUTPUT Library.cpp @ONLY CONTENT [[
#include "runtime/Jit/Library.h"
std::vector<normc::LibraryFile> normc::getLibraryFiles() { return {@library_files@}; }
]])
target_sources(normc-jit PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/Library.cpp")

# The part of the C API that both libraries have.
add_library(normc-api OBJECT Api/Artifacts.cpp Api/Derivatives.cpp Api/Errors.cpp
            Api/Kernels.cpp Api/Tapes.cpp)
target_compile_definitions(normc-api PUBLIC NORMC_VERSION="${PROJECT_VERSION}")
target_link_libraries(normc-api PUBLIC normc-launch)

add_library(normc_rt SHARED)
add_library(normc SHARED Api/Builders.cpp Api/Cache.cpp Api/Exit.cpp Api/Sources.cpp
            Api/Tooling.cpp)
target_link_libraries(normc PRIVATE normc-jit)
target_link_options(normc PRIVATE LINKER:--wrap=__cxa_atexit)
set_property(TARGET normc_rt PROPERTY EXPORT_NAME rt)

set(exports "${CMAKE_CURRENT_SOURCE_DIR}/Api/exports.map")
foreach(library normc normc_rt)
  target_link_libraries(${library} PRIVATE normc-api)
  # Compiled code calls back into the library, so it is never unloaded.
  target_link_options(${library} PRIVATE "LINKER:--version-script=${exports}"
                      LINKER:--no-undefined LINKER:-z,nodelete)
  set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS "${exports}")
  normc_set_soname(${library} 0)
endforeach()
install(TARGETS normc normc_rt EXPORT normc LIBRARY DESTINATION lib COMPONENT runtime
        INCLUDES DESTINATION include)
