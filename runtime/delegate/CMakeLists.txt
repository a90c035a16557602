set(NEUTRONKIT_NXP_SDK_DIR "" CACHE PATH
  "The eIQ Neutron SDK's target/imxrt700 folder: compile the delegate against NXP's headers")
option(NEUTRONKIT_NO_HEAP_USAGE "Take the driver's context from ExecuTorch's allocator"
  ${CMAKE_CROSSCOMPILING})
option(NEUTRONKIT_EXTERNAL_MEM "Stage weights through a buffer in RAM" OFF)
option(NEUTRONKIT_NPU_POWER_GATING "Suspend the NPU between runs" OFF)
option(NEUTRONKIT_EVENT_TRACER "Log kernel times; on anyway if ExecuTorch's target has it" OFF)

neutronkit_room(delegate STANDARD 17 USES format SOURCES
  arguments.cpp
  backend.cpp
  driver_errors.cpp
  profile.cpp
  transpose.cpp
  transpose_sse2.cpp)
add_library(neutronkit::delegate ALIAS neutronkit_delegate)

target_include_directories(neutronkit_delegate PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
if(NEUTRONKIT_NXP_SDK_DIR)
  if(NOT EXISTS ${NEUTRONKIT_NXP_SDK_DIR}/driver/include/NeutronDriver.h)
    message(FATAL_ERROR
      "NEUTRONKIT_NXP_SDK_DIR has no driver/include/NeutronDriver.h: ${NEUTRONKIT_NXP_SDK_DIR}")
  endif()
  target_include_directories(neutronkit_delegate SYSTEM PRIVATE
    ${NEUTRONKIT_NXP_SDK_DIR}/common/include ${NEUTRONKIT_NXP_SDK_DIR}/driver/include)
else()
  target_include_directories(neutronkit_delegate PRIVATE ../driver/include)
endif()

target_compile_definitions(neutronkit_delegate PRIVATE
  $<$<BOOL:${NEUTRONKIT_NO_HEAP_USAGE}>:NO_HEAP_USAGE=1>
  $<$<BOOL:${NEUTRONKIT_EXTERNAL_MEM}>:EXTERNAL_MEM>
  $<$<BOOL:${NEUTRONKIT_NPU_POWER_GATING}>:NEUTRON_NPU_POWER_GATING>
  $<$<BOOL:${NEUTRONKIT_EVENT_TRACER}>:ET_EVENT_TRACER_ENABLED>)
# An ExecuTorch built without RTTI has no type information for the backend's base class.
target_compile_options(neutronkit_delegate PRIVATE -fno-rtti)

# The extension links ExecuTorch in its own way, and the installed package finds it afresh.
if(NEUTRONKIT_BUILD_PYTHON)
  set(executorch $<COMPILE_ONLY:${NEUTRONKIT_EXECUTORCH_TARGET}>)
else()
  set(executorch ${NEUTRONKIT_EXECUTORCH_TARGET})
endif()
target_link_libraries(neutronkit_delegate PUBLIC $<BUILD_INTERFACE:${executorch}>)

# Nothing else refers to the object that registers the backend, so a static link would drop it.
target_link_options(neutronkit_delegate INTERFACE
  "LINKER:-u,$<$<PLATFORM_ID:Darwin>:_>neutronkitRegisterDelegate")
