# neutronkit_room(<name> STANDARD <17|20> SOURCES <file>... [USES <room>...])
#
# Makes the current folder the static library neutronkit_<name>. Headers are included by their path
# from the repository's root, yet the root is on no include path: each room exposes a link to its
# own folder alone, so including a room that is not in USES fails to compile.
function(neutronkit_room name)
  cmake_parse_arguments(PARSE_ARGV 1 room "" "STANDARD" "SOURCES;USES")
  set(target neutronkit_${name})
  add_library(${target} STATIC ${room_SOURCES})

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  cmake_path(GET folder PARENT_PATH parent)
  set(view ${PROJECT_BINARY_DIR}/rooms/${name})
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${view}>)

  list(TRANSFORM room_USES PREPEND neutronkit_)
  target_link_libraries(${target} PUBLIC ${room_USES})
  target_compile_features(${target} PUBLIC cxx_std_${room_STANDARD})
  # Contracting a multiply and an add into an FMA would change float results between machines.
  target_compile_options(${target} PRIVATE -Wall -Wextra -ffp-contract=off)
endfunction()
