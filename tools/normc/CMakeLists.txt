# The `normc` command. It is a client of the C API like any other: no LLVM.

find_package(CLI11 2.1 REQUIRED)

# What reads and writes the command's files and values. The fuzzers link it too.
add_library(normc-cli-formats STATIC
  Error.cpp
  Manifest.cpp
  Npy.cpp
  OutputFile.cpp
  Safetensors.cpp
  Tensor.cpp
  TensorFile.cpp
  Value.cpp)
target_link_libraries(normc-cli-formats PUBLIC normc-support Boost::headers)

add_executable(normc-cli
  Build.cpp
  Call.cpp
  Compile.cpp
  Deployment.cpp
  Library.cpp
  Queries.cpp
  Run.cpp
  main.cpp)
target_link_libraries(normc-cli PRIVATE normc normc-cli-formats CLI11::CLI11)
set_target_properties(normc-cli PROPERTIES OUTPUT_NAME normc EXPORT_NAME cli
                                           INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS normc-cli EXPORT normc RUNTIME DESTINATION bin COMPONENT runtime)
