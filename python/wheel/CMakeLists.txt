# What goes into a wheel besides the Python sources. `pip install` comes here through the whole project;
# scripts/build-wheel starts here, and packs a build that already exists.
#
# The command is installed as it is, into the environment's bin/. A Python launcher would pass its own signal
# settings and locale on to the profiled program. The probe and the command's libraries go to lib/memtally/.
cmake_minimum_required(VERSION 3.25)
project(memtally_wheel NONE)

set(MEMTALLY_BUILD_DIR ${memtally_BINARY_DIR} CACHE PATH "The build to pack")
set(package ${MEMTALLY_BUILD_DIR}/python/memtally)

install(PROGRAMS ${MEMTALLY_BUILD_DIR}/bin/memtally DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
install(DIRECTORY ${MEMTALLY_BUILD_DIR}/lib/memtally DESTINATION ${SKBUILD_DATA_DIR}/lib COMPONENT wheel)
install(FILES ${package}/libmemtally_python.so ${package}/version.txt DESTINATION memtally COMPONENT wheel)

# Every library but those of glibc and of the compiler, once each, under the name that the command asks for.
string(CONFIGURE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "@MEMTALLY_BUILD_DIR@/bin/memtally" RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|stdc\\+\\+|gcc_s)\\.so")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "@SKBUILD_DATA_DIR@/lib/memtally/${name}")
    # Its licence goes with it. dpkg knows a library by only one of /lib and /usr/lib, hence the pattern.
    execute_process(COMMAND dpkg-query --search "*/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^[^:]+" package "${owner}")
    if(EXISTS /usr/share/doc/${package}/copyright)
      file(COPY_FILE /usr/share/doc/${package}/copyright "@SKBUILD_DATA_DIR@/lib/memtally/${package}.copyright")
    endif()
  endforeach()
]] copy_libraries @ONLY)
install(CODE "${copy_libraries}" COMPONENT wheel)
