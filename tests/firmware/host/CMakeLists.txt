# Builds generated projects as a user's project would: each folder in PROJECTS, sharing one runtime.
cmake_minimum_required(VERSION 3.28)
project(firmware_on_the_host C CXX)

add_compile_options(-Wall -Wextra -Werror $<$<COMPILE_LANGUAGE:C>:-Wpedantic>)
add_link_options(LINKER:--gc-sections)

file(GLOB names RELATIVE ${PROJECTS} ${PROJECTS}/*)
foreach(name IN LISTS names)
  add_subdirectory(${PROJECTS}/${name} projects/${name})
  # The first folder has defined the software driver, which stands in for NXP's in later ones.
  set(NEUTRONKIT_DRIVER_LIBRARIES neutronkit_software_driver)
  add_executable(${name} ${PROJECTS}/${name}/main.c stand_in.c)
  target_link_libraries(${name} PRIVATE nk_${name})
  target_link_options(${name} PRIVATE
    LINKER:--wrap=neutronModelPrepare,--wrap=neutronRunBlocking,--wrap=neutronSetConfig)
endforeach()

add_executable(application application.c)
target_link_libraries(application PRIVATE nk_direct nk_other)

target_compile_definitions(nk_short_planned PUBLIC NK_SHORT_PLANNED_PLANNED_POOL_BYTES=64)
target_compile_definitions(nk_short_method PUBLIC NK_SHORT_METHOD_METHOD_POOL_BYTES=1500)
