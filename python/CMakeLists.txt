# The Python package. In a build tree, PYTHONPATH=build/python imports it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/memtally)

add_library(memtally_python MODULE native.cpp ${PROJECT_SOURCE_DIR}/src/base/clock.cpp)
set_target_properties(memtally_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden)
target_include_directories(memtally_python PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_options(memtally_python PRIVATE -fno-exceptions -fno-threadsafe-statics)
target_link_options(memtally_python PRIVATE LINKER:--as-needed)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/memtally memtally/*.py memtally/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/memtally/${module} ${package}/${module} SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT ${package}/version.txt CONTENT "${PROJECT_VERSION}\n")

if(SKBUILD)
  # What goes into a wheel besides the Python sources and the library, which lies inside the package.
  #
  # The command is installed as it is, into the environment's bin/. A Python launcher would pass its own signal
  # settings and locale on to the profiled program.
  install(TARGETS memtally_cli DESTINATION ${SKBUILD_DATA_DIR}/bin COMPONENT wheel)
  install(TARGETS memtally_probe DESTINATION ${SKBUILD_DATA_DIR}/${memtally_probe_dir} COMPONENT wheel)
  install(TARGETS memtally_python DESTINATION . COMPONENT wheel)
  install(FILES ${package}/version.txt DESTINATION . COMPONENT wheel)
endif()
