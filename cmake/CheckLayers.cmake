# cmake -DTABLE=FILE -P CheckLayers.cmake fails on each include that its layer may not use. TABLE,
# which Layers.cmake writes, sets `layers`, `allowed_<layer>` and `files`.
cmake_minimum_required(VERSION 3.22)
include(${TABLE})

# With subfolders before their parents, the first match is the right one.
list(SORT layers ORDER DESCENDING)

function(layer_of path result)
  set(${result} "" PARENT_SCOPE)
  foreach(layer IN LISTS layers)
    if(path MATCHES "^${layer}/")
      set(${result} ${layer} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

foreach(file IN LISTS files)
  layer_of(${file} own)
  file(STRINGS ${file} includes REGEX "^[ \t]*#[ \t]*include[ \t]*[\"<].*/")
  foreach(include IN LISTS includes)
    string(REGEX REPLACE "^[^\"<]*[\"<]([^\">]*).*" "\\1" header "${include}")
    layer_of(${header} used)
    if(header MATCHES "(^|/)\\.\\./")
      message(SEND_ERROR "${file} includes ${header}. Give the path from core/ or gui/ instead.")
    elseif(used AND NOT used IN_LIST allowed_${own})
      message(SEND_ERROR "${file} includes ${header}, but the layer ${own} may not use ${used}. "
                         "Move what they share to a lower layer; CMakeLists.txt lists them.")
    endif()
  endforeach()
endforeach()
