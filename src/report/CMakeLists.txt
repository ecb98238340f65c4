find_package(nlohmann_json REQUIRED)
memtally_part(report memtally_analysis nlohmann_json::nlohmann_json)
