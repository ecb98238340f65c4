find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)

memtally_part(report memtally_analysis nlohmann_json::nlohmann_json ZLIB::ZLIB absl::strings)
target_include_directories(memtally_report SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

include(html/web/inline.cmake)
target_include_directories(memtally_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
