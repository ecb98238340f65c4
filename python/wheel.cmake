# What goes into a wheel besides the Python sources.
#
# The command is installed as it is, into the environment's bin/. A Python launcher would pass its own signal
# settings and locale on to the profiled program. The probe and the command's libraries go to lib/memtally/.

set(private_libraries ${SKBUILD_DATA_DIR}/lib/memtally)

# An RPATH, unlike a RUNPATH, also serves the libraries' own dependencies.
set_target_properties(memtally_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/memtally")
target_link_options(memtally_cli PRIVATE LINKER:--disable-new-dtags,--as-needed)

install(TARGETS memtally_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
install(TARGETS memtally_probe LIBRARY DESTINATION ${private_libraries} COMPONENT wheel)
install(TARGETS memtally_python LIBRARY DESTINATION memtally COMPONENT wheel)
install(FILES ${package}/version.txt DESTINATION memtally COMPONENT wheel)

# Every library but those of glibc and of the compiler, once each, under the name that the command asks for.
install(CODE "set(private_libraries \"${private_libraries}\")" COMPONENT wheel)
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "$<TARGET_FILE:memtally_cli>" RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|stdc\\+\\+|gcc_s)\\.so")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "${private_libraries}/${name}")
  endforeach()
]] COMPONENT wheel)
