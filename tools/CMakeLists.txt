# Each lesson is a program of its own, which `cmake --build . --target lesson_NAME` builds. The command has them all,
# each with its main() under another name.
set(lessons cross_validation inference cache scope batches running_loss recurrent views fragmentation training_step
  mixed_precision make_it_fit)
set(folder ${PROJECT_SOURCE_DIR}/examples/lessons)
add_library(lesson_flags STATIC ${folder}/lesson.cpp)
target_link_libraries(lesson_flags PUBLIC tare PRIVATE CLI11::CLI11)
set(lesson_list "")
foreach(lesson IN LISTS lessons)
  add_executable(lesson_${lesson} EXCLUDE_FROM_ALL ${folder}/${lesson}.cpp)
  target_link_libraries(lesson_${lesson} PRIVATE lesson_flags)
  set_target_properties(lesson_${lesson} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/lab_${lesson}.cpp)
  file(CONFIGURE OUTPUT ${wrapper} CONTENT "#define main ${lesson}_lesson\n#include \"${folder}/${lesson}.cpp\"\n")
  list(APPEND wrappers ${wrapper})
  list(APPEND embedded ${folder}/${lesson}.cpp)
  string(APPEND lesson_list "TARE_LESSON(${lesson})\n")
endforeach()
file(CONFIGURE OUTPUT lessons.inc CONTENT "${lesson_list}")

foreach(file IN ITEMS report.html report.css report.js)
  list(APPEND embedded ${CMAKE_CURRENT_SOURCE_DIR}/cli/page/${file})
endforeach()
add_custom_command(OUTPUT embedded.inc DEPENDS ${embedded} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.inc "-DFILES=${embedded}" -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

file(GLOB sources CONFIGURE_DEPENDS cli/src/*.cpp lab/*.cpp)
list(FILTER sources EXCLUDE REGEX /main.cpp$)
add_library(tare_commands STATIC ${sources} ${wrappers} embedded.inc)
target_include_directories(tare_commands PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tare_commands PUBLIC tare fmt::fmt nlohmann_json::nlohmann_json PRIVATE lesson_flags)

add_executable(tare_cli cli/src/main.cpp)
set_target_properties(tare_cli PROPERTIES OUTPUT_NAME tare RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_definitions(tare_cli PRIVATE TARE_VERSION="${PROJECT_VERSION}")
target_link_libraries(tare_cli PRIVATE tare_commands CLI11::CLI11)

# These spend their time in the library, so they are built for speed of compiling.
set_source_files_properties(${wrappers} ${folder}/lesson.cpp cli/src/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
