# pkg-config, because Debian's CMake package also demands the push client's dependencies.
pkg_check_modules(PROMETHEUS QUIET IMPORTED_TARGET GLOBAL prometheus-cpp-pull)
if(NOT PROMETHEUS_FOUND)
  message(STATUS "memtally: no prometheus-cpp (prometheus-cpp-dev), so memtally::metrics is left out")
  return()
endif()

memtally_part(metrics memtally_library absl::strings PkgConfig::PROMETHEUS)
memtally_public_target(metrics memtally_metrics)
