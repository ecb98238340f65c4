# The parts that need more than the command does. Each has an option, which is AUTO, ON or OFF.

# memtally_optional_part(RESULT OPTION FOUND PART NEEDS): sets RESULT to whether PART is to be built.
# FOUND names a variable that says whether its dependencies are there, and NEEDS describes them to the user.
function(memtally_optional_part result option found part needs)
  set(${option} AUTO CACHE STRING "Build ${part}: ON, OFF, or AUTO to build it if it can be")
  set_property(CACHE ${option} PROPERTY STRINGS AUTO ON OFF)
  string(TOUPPER "${${option}}" choice)
  set(${result} OFF PARENT_SCOPE)
  if(NOT choice)
    message(STATUS "Leaving out ${part}: ${option} is off")
  elseif(${found})
    set(${result} ON PARENT_SCOPE)
  elseif(choice STREQUAL "AUTO")
    message(STATUS "Leaving out ${part}: it needs ${needs}")
  else()
    message(SEND_ERROR "${option} is on, but ${part} needs ${needs}.")
  endif()
endfunction()
