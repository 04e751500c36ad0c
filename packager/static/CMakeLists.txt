# pack-static runs on any distribution. It links pack's own objects, except that the files which
# use a library with no static form are compiled again to do without. The linker then takes nothing
# from the ordinary objects of those files.
set(variants formats/archive/decoder.cc fetch/download.cc symbols/find/debuginfod.cc cli/version.cc)
list(TRANSFORM variants PREPEND ${PROJECT_SOURCE_DIR}/packager/)
add_executable(pack-static EXCLUDE_FROM_ALL fmt.cc ${variants}
               "$<FILTER:$<TARGET_OBJECTS:pack_cli>,EXCLUDE,/version\\.cc>")
target_compile_definitions(pack-static PRIVATE PACK_STATIC)
target_include_directories(pack-static PRIVATE ${PROJECT_SOURCE_DIR}/packager)
add_dependencies(pack-static ${groups})

# As an archive after libelf, it is linked only where that lacks the functions.
add_library(elfutils_search STATIC EXCLUDE_FROM_ALL ../tools/elfutils/search.c)

# By file, or each would bring its shared libraries.
list(TRANSFORM groups REPLACE ".+" "$<TARGET_FILE:\\0>")
set_property(TARGET pack-static PROPERTY LINK_DEPENDS ${groups})
# The list of what was linked gives a release its notices. CMake would ask for it in another place.
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
target_link_options(pack-static PRIVATE -static -s -Wl,--gc-sections
                    -Wl,--dependency-file=${PROJECT_BINARY_DIR}/pack-static.inputs)
target_link_libraries(pack-static PRIVATE ${groups} -larchive -lyaml-cpp -ldw -lelf elfutils_search
                      -liberty -lext2fs -lcom_err -lsquashfs -lblkid
                      -lcrypto -lnettle -ldeflate -lzstd -llz4 -lxxhash -llzma -lbz2 -lz)
