# Finds LLVM and MLIR 22, to be linked from their static archives.

find_package(MLIR CONFIG HINTS "$ENV{LLVM_PREFIX}/lib/cmake/mlir"
             /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "normc needs LLVM and MLIR 22. Run tools/dev, which "
                      "installs or names them, or set MLIR_DIR.")
endif()

set(NORMC_TABLEGEN mlir-tblgen CACHE STRING "For a cross build, an mlir-tblgen that runs here")

# Links LLVM components and MLIR libraries. Debian's MLIR targets ask for the
# shared libLLVM, which is 150 MB and would clash with another LLVM in the
# process, so that edge is cut from each of them.
function(normc_link_llvm target)
  cmake_parse_arguments(ARG "" "" "LLVM;MLIR" ${ARGN})
  set(pending ${ARG_MLIR})
  set(seen "")
  while(pending)
    list(POP_FRONT pending library)
    if(library MATCHES "^MLIR" AND NOT library IN_LIST seen)
      list(APPEND seen ${library})
      get_target_property(needs ${library} INTERFACE_LINK_LIBRARIES)
      if(needs)
        list(REMOVE_ITEM needs LLVM)
        set_property(TARGET ${library} PROPERTY INTERFACE_LINK_LIBRARIES ${needs})
        list(APPEND pending ${needs})
      endif()
    endif()
  endwhile()
  llvm_map_components_to_libnames(components support ${ARG_LLVM})
  target_link_libraries(${target} PUBLIC ${ARG_MLIR} ${components})
  target_include_directories(${target} SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS}
                             ${MLIR_INCLUDE_DIRS})
endfunction()

# Links lld's ELF driver. It starts every back end of LLVM's, for link-time
# optimisation, so the calls for those that normc lacks go to `hooks` instead.
function(normc_link_lld target hooks)
  set(skipped _ZN4llvm2cl25ResetAllOptionOccurrencesEv)
  set(text "")
  foreach(name ${LLVM_TARGETS_TO_BUILD})
    list(APPEND skipped LLVMInitialize${name}AsmParser)
    if(NOT name MATCHES "^(AMDGPU|NVPTX|${LLVM_NATIVE_ARCH})$")
      foreach(part TargetInfo Target TargetMC AsmPrinter)
        list(APPEND skipped LLVMInitialize${name}${part})
      endforeach()
    endif()
  endforeach()
  foreach(symbol ${skipped})
    string(APPEND text "NORMC_SKIP(${symbol})\n")
  endforeach()
  file(CONFIGURE CONTENT "${text}" OUTPUT
       "${PROJECT_BINARY_DIR}/generated/compiler/Targets/UnusedBackEnds.inc")
  # Its output stays in memory: see Linker.cpp.
  list(APPEND skipped _ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj)
  list(TRANSFORM skipped PREPEND LINKER:--wrap=)
  target_link_options(${target} INTERFACE ${skipped})
  target_sources(${target} PRIVATE ${hooks})

  foreach(library lldELF lldCommon)
    find_library(NORMC_${library} lib${library}.a HINTS "${LLVM_LIBRARY_DIR}" REQUIRED)
    target_link_libraries(${target} PUBLIC "${NORMC_${library}}")
  endforeach()
  set_property(TARGET LLVMExtensions PROPERTY INTERFACE_LINK_LIBRARIES LLVMSupport)
  normc_link_llvm(${target} LLVM DebugInfoDWARF DTLTO LTO Option)
endfunction()

# Runs mlir-tblgen on `source`, once for each OUTPUT=FLAG[=FLAG...], and makes the
# outputs includable by the source's own folder name.
function(normc_tablegen target source)
  file(RELATIVE_PATH file "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/${source}")
  cmake_path(GET file PARENT_PATH folder)
  set(folder "${PROJECT_BINARY_DIR}/generated/${folder}")
  file(MAKE_DIRECTORY "${folder}")
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  foreach(pair ${ARGN})
    string(REPLACE "=" ";" pair "${pair}")
    list(POP_FRONT pair output)
    add_custom_command(
      OUTPUT "${folder}/${output}"
      COMMAND ${NORMC_TABLEGEN} ${pair} ${includes} "-I${PROJECT_SOURCE_DIR}"
              "${PROJECT_SOURCE_DIR}/${file}" --write-if-changed
              -o "${folder}/${output}" -d "${folder}/${output}.d"
      DEPENDS "${source}"
      DEPFILE "${folder}/${output}.d")
    target_sources(${target} PRIVATE "${folder}/${output}")
  endforeach()
endfunction()
