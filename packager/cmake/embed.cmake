# Adds to `target` the definition of shipped_files(): every file under the source tree's FOLDERS,
# and the PROGRAMS under the current build directory.
function(pack_embed target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;PROGRAMS")
  list(TRANSFORM arg_FOLDERS REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/\\1/*")
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${arg_FOLDERS})
  list(FILTER names EXCLUDE REGEX "\\.lock$")

  set(index 0)
  foreach(name IN LISTS names arg_PROGRAMS)
    set(path ${PROJECT_SOURCE_DIR}/${name})
    if(name IN_LIST arg_PROGRAMS)
      set(path ${CMAKE_CURRENT_BINARY_DIR}/${name})
    endif()
    list(APPEND paths ${path})
    set(symbol pack_shipped_${index})
    string(APPEND data "asm(R\"(.pushsection .rodata\n.balign 16\n${symbol}:\n.incbin \"${path}\"\n"
           "${symbol}_end:\n.popsection)\");\nextern \"C\" const char ${symbol}[], ${symbol}_end[];\n")
    string(APPEND rows "      {\"${name}\", {${symbol}, ${symbol}_end}},\n")
    math(EXPR index "${index} + 1")
  endforeach()

  set(source ${CMAKE_CURRENT_BINARY_DIR}/shipped_files.cc)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
// ccache:disable, since it cannot see the files that the assembler includes.
#include "base/shipped.h"
@data@
std::span<const pack::ShippedFile> pack::shipped_files() {
  static const ShippedFile files[] = {
@rows@  };
  return files;
}
]])
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${paths}")
  target_sources(${target} PRIVATE ${source})
endfunction()
