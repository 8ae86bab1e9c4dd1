foreach(directory Dialect Analysis Transforms Legalize Optimize Schedule CodeGen Pipelines Runtime CAPI)
  add_subdirectory(${directory})
endforeach()
