add_executable(relax-lsp-server relax-lsp-server.cpp)
target_link_libraries(relax-lsp-server PRIVATE RelaxOptions
  $<TARGET_FILE:MLIRLspServerLib> $<TARGET_FILE:MLIRLspServerSupportLib> RelaxMLIR)
