# embed_text(<target> <file> <symbol>) compiles a file into a target as `const char symbol[]`.
function(embed_text target file symbol)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  file(GENERATE OUTPUT ${symbol}.c CONTENT "const char ${symbol}[] = \"${escaped}\";\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
endfunction()
