# Joins the page's markup, styles and scripts, and the system's d3, into one string literal:
# page_template.inc in the calling folder's build directory.

find_file(MEMTALLY_D3 nodejs/d3/dist/d3.min.js PATHS /usr/share REQUIRED
          DOC "d3.min.js, version 5")
find_file(MEMTALLY_D3_LICENCE doc/node-d3/copyright PATHS /usr/share REQUIRED
          DOC "The licence of that d3, which every page carries")

# Sets VARIABLE to the text of the files, and configures again when one changes.
function(memtally_read_all variable)
  set(all "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} text)
    string(APPEND all "${text}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
endfunction()

block()
  file(GLOB style_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.css)
  file(GLOB script_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.js)
  memtally_read_all(styles ${style_files})
  memtally_read_all(scripts ${script_files})
  memtally_read_all(d3 ${MEMTALLY_D3})
  memtally_read_all(d3_licence ${MEMTALLY_D3_LICENCE})
  memtally_read_all(markup ${CMAKE_CURRENT_LIST_DIR}/page.html)

  # The modules become one, so their top-level names must differ, and none may use another while it loads.
  string(REGEX REPLACE "\nimport [^\n]*" "" scripts "${scripts}")
  string(REPLACE "\nexport " "\n" scripts "${scripts}")
  string(REPLACE "<" "&lt;" d3_licence "${d3_licence}")
  string(CONFIGURE "${markup}" page @ONLY)
  file(CONFIGURE OUTPUT page_template.inc CONTENT "R\"memtally_page(@page@)memtally_page\"" @ONLY)
endblock()
