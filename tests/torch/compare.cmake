# Runs PROGRAM, and fails unless it prints what the file EXPECTED has.
execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
file(READ ${EXPECTED} expected)
if(NOT printed STREQUAL expected)
  message(FATAL_ERROR "libtorch printed ${EXPECTED}, but tare printed:\n${printed}")
endif()
