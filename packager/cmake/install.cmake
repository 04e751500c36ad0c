# What `cmake --install` and the Debian package hold.
include(GNUInstallDirs)

set(made ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${made})
add_custom_command(OUTPUT ${made}/pack.1.gz ${made}/pack ${made}/_pack
  COMMAND pack manual > pack.1
  COMMAND gzip -9nf pack.1
  COMMAND pack completion bash > pack
  COMMAND pack completion zsh > _pack
  DEPENDS pack WORKING_DIRECTORY ${made} COMMENT "Writing the man page and the completions")
add_custom_target(pack-manual ALL DEPENDS ${made}/pack.1.gz)

install(TARGETS pack EXPORT packTargets)
install(FILES ${made}/pack.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${made}/pack DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# Debian's zsh searches the first under /usr, and the second under /usr/local.
install(CODE "
  set(folder site-functions)
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
    set(folder vendor-completions)
  endif()
  file(INSTALL \"${made}/_pack\"
       DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DATADIR}/zsh/\${folder}\")")
# The data is inside the binary. These copies are for reading, and where the manual's links lead.
foreach(file README.md CHANGELOG.md LICENSE)
  install(FILES ${PROJECT_SOURCE_DIR}/${file} DESTINATION ${CMAKE_INSTALL_DOCDIR})
endforeach()
foreach(folder docs manifests kernel-configs rootfs-overlays)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} DESTINATION ${CMAKE_INSTALL_DOCDIR}
          PATTERN *.lock EXCLUDE)
endforeach()

# find_package(pack) works from an installation, and from this build directory.
install(EXPORT packTargets NAMESPACE pack:: DESTINATION lib/cmake/pack)
install(FILES cmake/packConfig.cmake DESTINATION lib/cmake/pack)
export(EXPORT packTargets NAMESPACE pack:: FILE ${PROJECT_BINARY_DIR}/packTargets.cmake)
configure_file(cmake/packConfig.cmake ${PROJECT_BINARY_DIR} COPYONLY)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The pack developers <pack@example.invalid>"
    CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "builder of small Linux guest images that can be profiled")
set(CPACK_PACKAGE_DESCRIPTION
    "From one manifest, pack makes an initrd with a static perf inside, checks the
kernel, and writes a symbol bundle that stock perf reads as it is.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "elfutils, kmod, patchelf, e2fsprogs, apt, ca-certificates")
# Building the guest's perf, and the test boot.
string(JOIN ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS gcc make flex bison python3 pkg-config libc6-dev
       libdw-dev libelf-dev zlib1g-dev liblzma-dev libbz2-dev libzstd-dev libtraceevent-dev
       qemu-system-x86 debian-archive-keyring)
string(JOIN ", " CPACK_DEBIAN_PACKAGE_SUGGESTS git linux-perf pahole qemu-system-arm qemu-system-misc
       gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-riscv64-linux-gnu libc6-dev-riscv64-cross)
include(CPack)
