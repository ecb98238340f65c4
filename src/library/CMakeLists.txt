# memtally_public_target(NAME PART): memtally::NAME, which links PART and shows its user only the public headers.
function(memtally_public_target name part)
  add_library(${part}_api INTERFACE)
  add_library(memtally::${name} ALIAS ${part}_api)
  target_include_directories(${part}_api INTERFACE ${PROJECT_SOURCE_DIR}/include)
  target_compile_features(${part}_api INTERFACE cxx_std_20)
  target_link_libraries(${part}_api INTERFACE $<LINK_ONLY:${part}>)
endfunction()

memtally_part(library memtally_core memtally_wire memtally_unwind memtally_symbols ${CMAKE_DL_LIBS})
memtally_public_target(memtally memtally_library)

add_subdirectory(metrics)
