# What applications build on the installed package: the example runner with the software driver,
# and the same delegate library with another driver.
cmake_minimum_required(VERSION 3.28)
project(consumer LANGUAGES C CXX)
find_package(neutronkit CONFIG REQUIRED COMPONENTS delegate driver)

add_subdirectory(../../../examples/runner runner)

set(helpers ../../cpp/runtime)
add_executable(replay replay.cpp ${helpers}/delegate_call.cpp ${helpers}/stand_in_driver.cpp)
target_include_directories(replay PRIVATE ../../..
  $<TARGET_PROPERTY:neutronkit::driver,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(replay PRIVATE neutronkit::delegate)

add_executable(from_c from_c.c)
target_compile_options(from_c PRIVATE -std=c99 -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(from_c PRIVATE neutronkit::driver)
