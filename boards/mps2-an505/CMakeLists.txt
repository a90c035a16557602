# QEMU's mps2-an505, a Cortex-M33. A program that links `neutronkit_board` starts at `main`, has the
# host's console, files and exit status through semihosting, and can include "board.h".
add_library(neutronkit_board OBJECT startup.c measure.c)
target_include_directories(neutronkit_board PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(neutronkit_board PRIVATE -O2 -Wall -Wextra)
target_link_options(neutronkit_board INTERFACE
  --specs=rdimon.specs -nostartfiles -T${CMAKE_CURRENT_SOURCE_DIR}/memory.ld)
set_target_properties(neutronkit_board PROPERTIES
  INTERFACE_LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/memory.ld)
