find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
# Debian's python3-* packages are for this interpreter, whatever else is on the PATH.
find_program(PACK_PYTHON python3 HINTS /usr/bin REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit-tests ${sources})
target_include_directories(unit-tests PRIVATE unit)
target_compile_options(unit-tests PRIVATE -O0)
target_link_libraries(unit-tests PRIVATE pack_assemble GTest::gtest_main GTest::gmock rapidcheck)
target_precompile_headers(unit-tests PRIVATE <filesystem> <fmt/core.h> <gmock/gmock.h>
                          <gtest/gtest.h>)
# The tests look up lines in this one.
set_source_files_properties(unit/profile/own_code.cc PROPERTIES COMPILE_OPTIONS -g
                            SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(unit/symbols/samples.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_DEFINITIONS FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
add_test(NAME unit COMMAND unit-tests)
set_tests_properties(unit PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)

add_subdirectory(fuzz)

add_executable(bench-archive bench/archive.cc)
target_link_libraries(bench-archive PRIVATE pack_fetch)

function(add_pytest name path selection)
  add_test(NAME ${name} COMMAND ${PACK_PYTHON} -B -m pytest -q -rs -m ${selection} ${path})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT PACK=$<TARGET_FILE:pack> TIMEOUT 3000)
endfunction()

file(GLOB modules CONFIGURE_DEPENDS e2e/test_*.py)
foreach(module IN LISTS modules)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "e2e.\\1" name ${module})
  file(STRINGS ${module} is_all_slow REGEX "^pytestmark = pytest.mark.slow")
  if(NOT is_all_slow)
    add_pytest(${name} ${module} "not slow")
  endif()
endforeach()
add_pytest(e2e.slow ${CMAKE_CURRENT_SOURCE_DIR}/e2e slow)
set_tests_properties(e2e.slow PROPERTIES LABELS slow TIMEOUT 21600)
# These count samples, and QEMU loses a guest's timer ticks while it waits for a core.
set_tests_properties(e2e.profile e2e.boot_kernels PROPERTIES PROCESSORS 2)
# Both link pack-static.
set_tests_properties(e2e.install e2e.release PROPERTIES RESOURCE_LOCK build)
# These take longest, so they start first.
set_tests_properties(e2e.stacks PROPERTIES COST 100)
set_tests_properties(e2e.checks e2e.replay e2e.tools e2e.unwinding PROPERTIES COST 50)
