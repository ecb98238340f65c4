add_library(memtally_wire INTERFACE)
target_include_directories(memtally_wire INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
