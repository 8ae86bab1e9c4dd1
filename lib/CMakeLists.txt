foreach(directory Dialect Analysis Transforms Legalize Schedule CodeGen Pipelines Runtime CAPI)
  add_subdirectory(${directory})
endforeach()
