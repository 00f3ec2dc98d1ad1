# Copies the object file INPUT to OUTPUT, with SUFFIX on every symbol that it defines. So the copy shares no inline
# function with the rest of the program, and no inline variable either: state that it shares must be `extern`.
cmake_minimum_required(VERSION 3.22)
execute_process(COMMAND ${NM} --defined-only --portability ${INPUT} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE " [^\n]*\n" ";" symbols "${listing}")
list(REMOVE_DUPLICATES symbols)

set(arguments "")
foreach(symbol IN LISTS symbols)
  if(symbol MATCHES "^tare_")
    string(APPEND arguments "--redefine-sym ${symbol}=${symbol}_${SUFFIX}\n")
  elseif(IS_COFF AND symbol MATCHES "^[.][a-z]+[$]")
    # Windows' object files have a section for each inline function, and the linker merges those by name too.
    string(APPEND arguments "--rename-section ${symbol}=${symbol}.${SUFFIX} --redefine-sym ${symbol}=${symbol}.${SUFFIX}\n")
  elseif(symbol MATCHES "_Z")
    # Debuggers and profilers can still read a C++ name that has a suffix after a dot.
    string(APPEND arguments "--redefine-sym ${symbol}=${symbol}.${SUFFIX}\n")
  endif()
endforeach()
file(WRITE ${OUTPUT}.arguments "${arguments}")
execute_process(COMMAND ${OBJCOPY} @${OUTPUT}.arguments ${INPUT} ${OUTPUT} COMMAND_ERROR_IS_FATAL ANY)
