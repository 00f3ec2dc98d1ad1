# Adds the source OUTPUT to a target. It lists the name and the text of each file that matches one of the patterns.
function(embed_files target output)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  add_custom_command(OUTPUT ${output} DEPENDS ${files} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} "-DFILES=${files}" -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.cmake)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${output})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
