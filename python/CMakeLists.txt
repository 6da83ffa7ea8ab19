execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                ERROR_QUIET)
find_package(nanobind 2 CONFIG REQUIRED)

set(package "${CMAKE_CURRENT_BINARY_DIR}/normc")

# STABLE_ABI takes effect from Python 3.12 on.
nanobind_add_module(normc-python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN normc
  native/Autograd.cpp
  native/Backward.cpp
  native/Call.cpp
  native/Definition.cpp
  native/Errors.cpp
  native/Imports.cpp
  native/Kernel.cpp
  native/Module.cpp
  native/Norm.cpp
  native/Operators.cpp
  native/Results.cpp
  native/Scalars.cpp
  native/Signals.cpp
  native/Sources.cpp
  native/Tensor.cpp
  native/TensorType.cpp
)
target_link_libraries(normc-python PRIVATE normc)
set_target_properties(normc-python PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY "${package}"
  INSTALL_RPATH "$ORIGIN/lib")

# A wheel's install prefix is the package folder.
if(SKBUILD)
  install(TARGETS normc-python LIBRARY DESTINATION . COMPONENT runtime)
endif()

# Give the build tree the layout of an installed package. Links make an edit
# visible at once, and keep build output out of the source tree.
file(GLOB old_files "${package}/*")
foreach(file IN LISTS old_files)
  if(IS_SYMLINK "${file}" AND NOT EXISTS "${file}")
    file(REMOVE "${file}")
  endif()
endforeach()
file(MAKE_DIRECTORY "${package}")
file(GLOB sources CONFIGURE_DEPENDS normc/*)
list(FILTER sources EXCLUDE REGEX "__pycache__$")
foreach(source IN LISTS sources ITEMS "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
                                      "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}"
                                      "${PROJECT_BINARY_DIR}/include")
  cmake_path(GET source FILENAME name)
  if(NOT IS_SYMLINK "${package}/${name}")
    file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
  endif()
endforeach()
