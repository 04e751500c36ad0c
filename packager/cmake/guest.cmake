# Builds the guest's programs for the host's architecture, and for each other one whose cross
# compiler is installed. Sets `guest_programs` to their paths under the current build directory.

file(GLOB guest_sources CONFIGURE_DEPENDS vm/guest/*.c)
file(GLOB guest_headers CONFIGURE_DEPENDS vm/guest/*.h formats/perfdata/recorder_protocol.h)
set(demo_source ${CMAKE_CURRENT_SOURCE_DIR}/vm/guest/demo/workload.c)
# These bytes end up in users' images, so they must not depend on where pack was built.
set(guest_flags -std=gnu17 -D_GNU_SOURCE ${PACK_WARNINGS}
    -fasynchronous-unwind-tables -fno-optimize-sibling-calls
    -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -Wl,--build-id,--eh-frame-hdr)

set(guest_programs "")
foreach(arch x86_64 aarch64 riscv64)
  if(arch STREQUAL CMAKE_SYSTEM_PROCESSOR)
    set(compiler ${CMAKE_C_COMPILER})
  else()
    find_program(PACK_CC_${arch} ${arch}-linux-gnu-gcc)
    set(compiler ${PACK_CC_${arch}})
  endif()
  if(NOT compiler)
    message(STATUS "No ${arch}-linux-gnu-gcc: pack will not profile ${arch} guests")
    continue()
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${arch}/bin)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${folder}/pack-record
    COMMAND ${compiler} ${guest_flags} -Os -static -fno-omit-frame-pointer -ffunction-sections
            -Wl,--gc-sections -o ${folder}/pack-record ${guest_sources}
    DEPENDS ${guest_sources} ${guest_headers} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
  add_custom_command(OUTPUT ${folder}/demo-workload
    COMMAND ${compiler} ${guest_flags} -O2 -g
            -o ${folder}/demo-workload ${demo_source}
    DEPENDS ${demo_source} ${guest_headers} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
  list(APPEND guest_programs ${arch}/bin/pack-record ${arch}/bin/demo-workload)

  set(loader_source ${CMAKE_CURRENT_SOURCE_DIR}/vm/guest/loader/${arch}.S)
  if(EXISTS ${loader_source})
    add_custom_command(OUTPUT ${folder}/loader
      COMMAND ${compiler} -nostdlib -static -Wl,--oformat=binary,--build-id=none,-Ttext=0,--entry=0
              -o ${folder}/loader ${loader_source}
      DEPENDS ${loader_source} VERBATIM)
    list(APPEND guest_programs ${arch}/bin/loader)
  endif()
endforeach()

# Never built: it puts the guest's sources into compile_commands.json for clang-tidy and editors.
add_library(pack_guest_sources OBJECT EXCLUDE_FROM_ALL ${guest_sources} ${demo_source})
target_compile_definitions(pack_guest_sources PRIVATE _GNU_SOURCE)
