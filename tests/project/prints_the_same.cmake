# Runs COMMAND, and again with the arguments MORE. Both must succeed, and print the same.
execute_process(COMMAND ${COMMAND} OUTPUT_VARIABLE first COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${COMMAND} ${MORE} OUTPUT_VARIABLE second COMMAND_ERROR_IS_FATAL ANY)
if(NOT first STREQUAL second)
  message(FATAL_ERROR "It printed\n${first}\nand then\n${second}")
endif()
