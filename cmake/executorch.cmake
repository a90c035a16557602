# Finds the ExecuTorch that the delegate is compiled against, and names its target in
# NEUTRONKIT_EXECUTORCH_TARGET. Without one that stays empty, and the delegate is not built.
set(NEUTRONKIT_EXECUTORCH_INCLUDE_DIR "" CACHE PATH
  "A folder that holds executorch/runtime/...: build the delegate on these headers alone")

set(NEUTRONKIT_EXECUTORCH_TARGET "")
if(NEUTRONKIT_EXECUTORCH_INCLUDE_DIR)
  if(NOT EXISTS ${NEUTRONKIT_EXECUTORCH_INCLUDE_DIR}/executorch/runtime/backend/interface.h)
    message(FATAL_ERROR "NEUTRONKIT_EXECUTORCH_INCLUDE_DIR has no "
      "executorch/runtime/backend/interface.h: ${NEUTRONKIT_EXECUTORCH_INCLUDE_DIR}")
  endif()
  add_library(neutronkit_executorch_headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(neutronkit_executorch_headers INTERFACE
    ${NEUTRONKIT_EXECUTORCH_INCLUDE_DIR}
    ${NEUTRONKIT_EXECUTORCH_INCLUDE_DIR}/executorch/runtime/core/portable_type/c10)
  target_compile_definitions(neutronkit_executorch_headers INTERFACE
    C10_USING_CUSTOM_GENERATED_MACROS)
  set(NEUTRONKIT_EXECUTORCH_TARGET neutronkit_executorch_headers)
  return()
endif()

if(NEUTRONKIT_BUILD_PYTHON)
  find_package(executorch 1.6 CONFIG REQUIRED GLOBAL)
elseif(NOT TARGET executorch_core AND NOT TARGET executorch::runtime)
  # A cross build must name its ExecuTorch, or it would find the PC's.
  if(NOT CMAKE_CROSSCOMPILING OR executorch_DIR)
    find_package(executorch CONFIG QUIET GLOBAL)
  endif()
endif()

if(TARGET executorch::runtime)  # The wheel's.
  set(NEUTRONKIT_EXECUTORCH_TARGET executorch::runtime)
elseif(TARGET executorch_core)  # Built from source.
  set(NEUTRONKIT_EXECUTORCH_TARGET executorch_core)
else()
  message(STATUS "neutronkit: no ExecuTorch found, so the driver is built but not the delegate")
endif()
