add_executable(relax-opt relax-opt.cpp)
target_link_libraries(relax-opt PRIVATE RelaxOptions RelaxMLIR)
