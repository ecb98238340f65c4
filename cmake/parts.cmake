# What all of the project's targets have in common.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${MEMTALLY_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC takes the sources of a unity build for headers, and version 12 misreads `"text" + string` (its bug 105329).
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage> -Wno-restrict)
endif()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(sigabbrev_np string.h MEMTALLY_HAVE_GLIBC_2_32)
if(NOT MEMTALLY_HAVE_GLIBC_2_32)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-include${CMAKE_CURRENT_LIST_DIR}/old_glibc.h>)
endif()

# memtally_sources(RESULT): the sources under the calling folder, but for sub-folders with a CMakeLists.txt of their own.
function(memtally_sources result)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    list(FILTER sources EXCLUDE REGEX "^${folder}/")
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# memtally_part(NAME [DEPENDENCY...]): the static library memtally_NAME, made of the calling folder's sources.
function(memtally_part name)
  memtally_sources(sources)
  add_library(memtally_${name} STATIC ${sources})
  target_include_directories(memtally_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>
                                                     $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(memtally_${name} PUBLIC cxx_std_20)
  target_link_libraries(memtally_${name} PUBLIC ${ARGN})
endfunction()

# memtally_public_target(NAME PART): memtally::NAME, which links PART and shows its user only the public headers.
function(memtally_public_target name part)
  add_library(${part}_api INTERFACE)
  add_library(memtally::${name} ALIAS ${part}_api)
  target_include_directories(${part}_api INTERFACE ${PROJECT_SOURCE_DIR}/include)
  target_compile_features(${part}_api INTERFACE cxx_std_20)
  target_link_libraries(${part}_api INTERFACE $<LINK_ONLY:${part}>)
endfunction()

# Adds every sub-folder of the calling folder that has a CMakeLists.txt.
function(memtally_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
