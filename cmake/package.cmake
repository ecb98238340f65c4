# The installed library: the public headers, shared libraries, and what find_package and pkg-config read.
#
# They are shared so that a runtime needs none of our dependencies to build, and so that our Abseil and fmt
# never meet its own. They are linked from the objects of the static parts, which add_subdirectory uses.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

include(CMakePackageConfigHelpers)

set(package_files ${PROJECT_BINARY_DIR}/package)
set(package_destination ${CMAKE_INSTALL_LIBDIR}/cmake/memtally)

# The .pc files find the prefix from where they lie, so that an installation can be moved.
file(RELATIVE_PATH pc_to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# memtally_install_library(NAME FILE DESCRIPTION PART...): libFILE.so, FILE.pc and the target memtally::NAME.
function(memtally_install_library name file description part)
  set(target memtally_shared_${name})
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  add_library(${target} SHARED)
  foreach(each ${part} ${ARGN})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${each}>)
  endforeach()
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    OUTPUT_NAME ${file}
    LINKER_LANGUAGE CXX
    VERSION ${PROJECT_VERSION}
    # Sources stay compatible, but inline code such as Counter::add knows private layouts.
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    INSTALL_RPATH $ORIGIN
    BUILD_WITH_INSTALL_RPATH ON
    LINK_DEPENDS ${exports})
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(${target} INTERFACE cxx_std_20)
  # Never unloaded: the default objects and the sampling thread outlive any one plugin that uses them.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports},-Bsymbolic-functions,--as-needed,-z,nodelete)

  get_target_property(definitions ${part}_api INTERFACE_COMPILE_DEFINITIONS)
  if(definitions)
    target_compile_definitions(${target} INTERFACE ${definitions})
    set(pc_flags " -D${definitions}")
  endif()
  if(NOT name STREQUAL memtally)
    target_link_libraries(${target} PUBLIC memtally_shared_memtally)
    set(pc_requires "memtally = ${PROJECT_VERSION}")
  elseif(NOT CMAKE_INSTALL_PREFIX STREQUAL /usr)
    set(pc_rpath " -Wl,-rpath,\${libdir}")
  endif()
  target_link_libraries(${target} PRIVATE ${part})

  configure_file(cmake/memtally.pc.in ${package_files}/${file}.pc @ONLY)
  install(FILES ${package_files}/${file}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
  if(SKBUILD)
    # A wheel cannot hold symbolic links. So the file bears its soname, and a linker script leads -lFILE to it.
    get_target_property(soversion ${target} SOVERSION)
    set_target_properties(${target} PROPERTIES VERSION ${soversion})
    file(GENERATE OUTPUT ${package_files}/lib${file}.so CONTENT "INPUT(lib${file}.so.${soversion})\n")
    install(FILES ${package_files}/lib${file}.so TYPE LIB COMPONENT library)
    set(namelink NAMELINK_SKIP)
  endif()
  install(TARGETS ${target} EXPORT memtally LIBRARY COMPONENT library ${namelink})
endfunction()

memtally_install_library(memtally memtally "Memory, operation and device accounting for runtimes"
                         memtally_library memtally_accounting memtally_base)
memtally_install_library(pool memtally-pool "A buffer pool for devices with too little memory" memtally_pool)
if(TARGET memtally_metrics)
  memtally_install_library(metrics memtally-metrics "Serves memtally's counters to Prometheus" memtally_metrics)
endif()

install(DIRECTORY include/memtally TYPE INCLUDE COMPONENT library)
install(EXPORT memtally NAMESPACE memtally:: FILE memtally-targets.cmake DESTINATION ${package_destination}
        COMPONENT library)
write_basic_package_version_file(${package_files}/memtally-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/memtally-config.cmake ${package_files}/memtally-config-version.cmake
        DESTINATION ${package_destination} COMPONENT library)
