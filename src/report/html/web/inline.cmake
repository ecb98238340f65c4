# Joins the page's markup, styles and scripts, and the system's d3, into one string literal:
# page_template.inc in the calling folder's build directory.

find_file(MEMTALLY_D3_LICENCE NAMES share/doc/node-d3/copyright lib/node_modules/d3/LICENSE REQUIRED
          DOC "The licence of d3, which every page carries")

# Appends to d3_files the scripts of the d3 modules that PACKAGE_JSON depends on, each after those that it needs.
# That is all that d3.min.js holds, which conda-forge's package of d3 lacks.
function(memtally_list_d3_modules package_json)
  file(READ ${package_json} package)
  string(JSON dependencies ERROR_VARIABLE none GET "${package}" dependencies)
  string(REGEX MATCHALL "d3-[a-z-]+" modules "${dependencies}")
  cmake_path(REPLACE_FILENAME MEMTALLY_D3 node_modules OUTPUT_VARIABLE folder)
  foreach(module IN LISTS modules)
    memtally_list_d3_modules(${folder}/${module}/package.json)
    list(APPEND d3_files ${folder}/${module}/dist/${module}.min.js)
  endforeach()
  list(REMOVE_DUPLICATES d3_files)
  return(PROPAGATE d3_files)
endfunction()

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
  set(d3_files ${MEMTALLY_D3})
  if(MEMTALLY_D3 MATCHES "package\\.json$")
    set(d3_files "")
    memtally_list_d3_modules(${MEMTALLY_D3})
  endif()
  memtally_read_all(d3 ${d3_files})
  memtally_read_all(d3_licence ${MEMTALLY_D3_LICENCE})
  memtally_read_all(markup ${CMAKE_CURRENT_LIST_DIR}/page.html)

  # The modules become one, so their top-level names must differ, and none may use another while it loads.
  string(REGEX REPLACE "\nimport [^\n]*" "" scripts "${scripts}")
  string(REPLACE "\nexport " "\n" scripts "${scripts}")
  string(REPLACE "<" "&lt;" d3_licence "${d3_licence}")
  string(CONFIGURE "${markup}" page @ONLY)
  file(CONFIGURE OUTPUT page_template.inc CONTENT "R\"memtally_page(@page@)memtally_page\"" @ONLY)
endblock()
