find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(memtally_cli ${sources})
set_target_properties(memtally_cli PROPERTIES OUTPUT_NAME memtally)
target_compile_definitions(memtally_cli PRIVATE MEMTALLY_VERSION="${PROJECT_VERSION}")
target_link_libraries(memtally_cli PRIVATE memtally_report memtally_collect CLI11::CLI11)
add_dependencies(memtally_cli memtally_probe)
install(TARGETS memtally_cli RUNTIME DESTINATION bin COMPONENT tool)

# Its search path is the same when installed. Else CMake would pad it with an empty entry, which means the current
# directory.
set_target_properties(memtally_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
target_link_options(memtally_cli PRIVATE LINKER:--as-needed)
