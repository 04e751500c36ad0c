find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(BZip2 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_path(UTF8CPP utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
foreach(name blkid com_err ext2fs libarchive libcrypto libcurl libdeflate libdw libelf libisal liblz4
             liblzma libsquashfs1 libzstd yaml-cpp)
  pkg_check_modules(${name} REQUIRED QUIET IMPORTED_TARGET GLOBAL ${name})
endforeach()

find_library(LIBIBERTY iberty REQUIRED)
# Debian 12's shared libdeflate takes a third longer than its static one: it was compiled so that
# the innermost loop keeps its position on the stack. Cached pieces also rely on its version staying put.
find_library(LIBDEFLATE libdeflate.a HINTS ${libdeflate_LIBRARY_DIRS} REQUIRED)
set_property(TARGET PkgConfig::libdeflate PROPERTY INTERFACE_LINK_LIBRARIES ${LIBDEFLATE})

include(cmake/guest.cmake)
include(cmake/embed.cmake)

# A group is a folder, a namespace and a library. It may include only the groups that it USES, which
# a test checks.
function(pack_group name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "KIND" "USES;LIBRARIES")
  if(NOT arg_KIND)
    set(arg_KIND STATIC)
    set(groups pack_${name} ${groups} PARENT_SCOPE)
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(pack_${name} ${arg_KIND} ${sources})
  list(TRANSFORM arg_USES PREPEND pack_)
  target_link_libraries(pack_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
  if(arg_USES)
    target_precompile_headers(pack_${name} REUSE_FROM pack_base)
  endif()
endfunction()

pack_group(base LIBRARIES PkgConfig::libcrypto PkgConfig::libdeflate)
pack_group(formats USES base
           LIBRARIES PkgConfig::libarchive PkgConfig::libdeflate PkgConfig::libisal PkgConfig::liblz4
                     PkgConfig::liblzma PkgConfig::libzstd BZip2::BZip2 PkgConfig::libelf
                     PkgConfig::libdw PkgConfig::yaml-cpp PkgConfig::ext2fs PkgConfig::com_err
                     PkgConfig::libsquashfs1 PkgConfig::blkid)
pack_group(fetch USES base formats LIBRARIES PkgConfig::libcurl)
pack_group(kconfig USES base formats fetch)
pack_group(tools USES base formats fetch)
pack_group(symbols USES base formats fetch
           LIBRARIES PkgConfig::libelf PkgConfig::libdw PkgConfig::libzstd ${LIBIBERTY})
pack_group(profile USES base formats symbols LIBRARIES PkgConfig::libdw)
pack_group(vm USES base formats)
pack_group(verify USES base formats kconfig tools symbols profile vm)
pack_group(assemble USES base formats fetch kconfig tools symbols verify)
# Nothing refers to a command's file, so the linker would not take it from an archive.
pack_group(cli KIND OBJECT USES base formats fetch kconfig tools symbols profile verify assemble
           LIBRARIES CLI11::CLI11)

target_include_directories(pack_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(pack_base SYSTEM PRIVATE ${UTF8CPP})
target_link_libraries(pack_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
pack_embed(pack_base FOLDERS manifests rootfs-overlays kernel-configs packager/profile/render/page
           packager/tools/elfutils
           PROGRAMS ${guest_programs})
target_precompile_headers(pack_base PRIVATE <algorithm> <array> <chrono> <filesystem> <functional>
                          <map> <memory> <mutex> <optional> <set> <unordered_map> <vector> <fmt/core.h>)
set_source_files_properties(assemble/output/record_writer.cc PROPERTIES
                            COMPILE_DEFINITIONS PACK_VERSION="${PROJECT_VERSION}")

option(PACK_DEBUGINFOD "Fetch debug files from the servers of DEBUGINFOD_URLS" ON)
if(PACK_DEBUGINFOD)
  pkg_check_modules(libdebuginfod REQUIRED QUIET IMPORTED_TARGET GLOBAL libdebuginfod)
  target_link_libraries(pack_symbols PRIVATE PkgConfig::libdebuginfod)
  set_source_files_properties(symbols/find/debuginfod.cc PROPERTIES
                              COMPILE_DEFINITIONS PACK_DEBUGINFOD)
endif()

add_executable(pack)
target_link_libraries(pack PRIVATE pack_cli)

add_subdirectory(static)
include(cmake/install.cmake)
