if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  # The tests of the other parts start no thread.
  foreach(folder capture collect library unwind wire)
    add_subdirectory(${folder})
  endforeach()
else()
  memtally_add_subfolders()
endif()
