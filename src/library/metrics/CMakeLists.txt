# pkg-config, because Debian's CMake package also demands the push client's dependencies.
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(PROMETHEUS QUIET IMPORTED_TARGET GLOBAL prometheus-cpp-pull)
endif()
memtally_optional_part(wanted MEMTALLY_WITH_PROMETHEUS PROMETHEUS_FOUND "memtally::metrics"
                       "pkg-config and prometheus-cpp (prometheus-cpp-dev)")
if(NOT wanted)
  return()
endif()

memtally_part(metrics memtally_library absl::strings PkgConfig::PROMETHEUS)
memtally_public_target(metrics memtally_metrics)
