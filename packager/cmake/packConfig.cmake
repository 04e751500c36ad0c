# find_package(pack) gives the target pack::pack, and:
#
#   pack_add_initrd(<name> MANIFEST <file> [WITH_PERF_TOOLS] [WITH_DEBUGINFO]
#                   [DEFINES <NAME=VALUE>...] [OUTPUT_DIRECTORY <dir>] [ARGS <flag>...])
#
# It adds the target <name> to `all`, and sets <name>_DIRECTORY to the build directory that it
# writes and <name>_IMAGE to a symlink to the image. A VALUE that is the name of a target, defined
# before or after, stands for its file.

# The build runs this file as a script too. The image's name depends on the manifest, so a symlink
# stands for it, through which Ninja sees that it is gone.
if(DEFINED PACK_IMAGE_LINK)
  file(READ "${PACK_DIRECTORY}/build.json" record)
  string(JSON image GET "${record}" image file)
  file(CREATE_LINK "${PACK_DIRECTORY}/${image}" "${PACK_IMAGE_LINK}" SYMBOLIC)
  return()
endif()

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "pack needs CMake 3.20, for depfiles under every generator")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.20)
include(${CMAKE_CURRENT_LIST_DIR}/packTargets.cmake)

function(pack_add_initrd)
  cmake_parse_arguments(PARSE_ARGV 0 arg "WITH_PERF_TOOLS;WITH_DEBUGINFO"
                        "NAME;MANIFEST;OUTPUT_DIRECTORY" "DEFINES;ARGS")
  foreach(required NAME MANIFEST)
    if(NOT DEFINED arg_${required})
      list(POP_FRONT arg_UNPARSED_ARGUMENTS arg_${required})
    endif()
  endforeach()
  if(NOT DEFINED arg_MANIFEST OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "pack_add_initrd takes <name> MANIFEST <file>, and got: ${ARGV}")
  endif()

  # pack does not watch the directory of its depfile, and every link would touch this one.
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${arg_NAME}.pack.d)
  set(work ${CMAKE_CURRENT_BINARY_DIR}/${arg_NAME}.pack)
  file(MAKE_DIRECTORY ${work})
  if(NOT DEFINED arg_OUTPUT_DIRECTORY)
    set(arg_OUTPUT_DIRECTORY ${work}/out)
  endif()
  cmake_path(ABSOLUTE_PATH arg_OUTPUT_DIRECTORY BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  set(flags ${arg_ARGS})
  set(depends pack::pack)
  if(arg_WITH_PERF_TOOLS)
    list(APPEND flags --with-perf-tools)
  endif()
  if(arg_WITH_DEBUGINFO)
    list(APPEND flags --with-debuginfo)
  endif()
  foreach(define IN LISTS arg_DEFINES)
    if(define MATCHES "^([^=]+)=([A-Za-z0-9_.+:-]+)$")
      set(value ${CMAKE_MATCH_2})
      set(file "$<$<TARGET_EXISTS:${value}>:$<TARGET_FILE:${value}>>")
      set(define "${CMAKE_MATCH_1}=${file}$<$<NOT:$<TARGET_EXISTS:${value}>>:${value}>")
      list(APPEND depends "$<TARGET_NAME_IF_EXISTS:${value}>")
    endif()
    list(APPEND flags -D "${define}")
  endforeach()

  # The Makefile generators add each new depfile to what they remember, so an input that is gone
  # would cause a rebuild for ever.
  set(remembered ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${arg_NAME}.dir/compiler_depend.internal)
  set(record ${arg_OUTPUT_DIRECTORY}/build.json)
  add_custom_command(OUTPUT ${record}
    COMMAND pack::pack build ${arg_MANIFEST} -o ${arg_OUTPUT_DIRECTORY} ${flags}
            --depfile ${depfile} --depfile-target ${record}
    COMMAND ${CMAKE_COMMAND} -DPACK_DIRECTORY=${arg_OUTPUT_DIRECTORY} -DPACK_IMAGE_LINK=${work}/image
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -E rm -f ${remembered}
    BYPRODUCTS ${work}/image
    DEPENDS ${depends}
    DEPFILE ${depfile}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Packing ${arg_NAME}"
    VERBATIM)
  add_custom_target(${arg_NAME} ALL DEPENDS ${record})
  set(${arg_NAME}_DIRECTORY ${arg_OUTPUT_DIRECTORY} PARENT_SCOPE)
  set(${arg_NAME}_IMAGE ${work}/image PARENT_SCOPE)
endfunction()

cmake_policy(POP)
