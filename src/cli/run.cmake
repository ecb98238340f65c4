if(TARGET memtally_probe)
  add_dependencies(memtally_cli memtally_probe)
endif()
install(TARGETS memtally_cli RUNTIME DESTINATION bin COMPONENT tool)
