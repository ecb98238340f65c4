# find_package(memtally [COMPONENTS pool metrics]) gives memtally::memtally, memtally::pool and memtally::metrics.
include(${CMAKE_CURRENT_LIST_DIR}/memtally-targets.cmake)

foreach(memtally_component IN LISTS memtally_FIND_COMPONENTS)
  if(TARGET memtally::${memtally_component})
    set(memtally_${memtally_component}_FOUND TRUE)
  elseif(memtally_FIND_REQUIRED_${memtally_component})
    set(memtally_FOUND FALSE)
    set(memtally_NOT_FOUND_MESSAGE "This memtally has no component \"${memtally_component}\". \
There are pool and, if it was built with prometheus-cpp, metrics.")
  endif()
endforeach()
unset(memtally_component)
