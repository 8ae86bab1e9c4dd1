# Fails if a file under FOLDER includes a header from a part of lib/ that is not in REACHED.
# The runtime is plain C that uses no layer, so its headers are open to all.
list(JOIN REACHED "|" allowed)
file(GLOB_RECURSE sources "${FOLDER}/*.cpp" "${FOLDER}/*.h")
foreach(source IN LISTS sources)
  file(STRINGS "${source}" includes REGEX "^#include \"lib/")
  list(FILTER includes EXCLUDE REGEX "\"lib/(${allowed}|Runtime)/")
  foreach(include IN LISTS includes)
    message(SEND_ERROR "${source}: error: '${include}' is from a layer that this one does not use")
  endforeach()
endforeach()
