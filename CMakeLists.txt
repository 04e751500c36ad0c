cmake_minimum_required(VERSION 3.24)
project(pack VERSION 0.1.0 LANGUAGES C CXX)

option(PACK_TESTS "Build the tests" OFF)
option(PACK_WERROR "Treat warnings as errors" ${PACK_TESTS})

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base directory, checkouts in different places share their objects. Precompiled headers
  # are cached only with that sloppiness.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

set(PACK_WARNINGS -Wall -Wextra -Wshadow -Wconversion)
if(PACK_WERROR)
  list(APPEND PACK_WARNINGS -Werror)
endif()
add_compile_options(${PACK_WARNINGS})
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC sees overlaps and uninitialised values inside std::string and std::optional.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict$<SEMICOLON>-Wno-maybe-uninitialized>)
endif()

add_subdirectory(packager)
if(PACK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
