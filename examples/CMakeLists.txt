include(${PROJECT_SOURCE_DIR}/third_party/stb.cmake)
# These spend their time in the library, so they are built for speed of compiling.
add_compile_options(-O0)

function(add_example name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE tare::tare fmt::fmt CLI11::CLI11)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

add_example(cross_validation cross_validation/main.cpp cross_validation/chart.cpp cross_validation/flags.cpp)
foreach(name IN ITEMS first_loop csv_folds char_transformer will_it_fit)
  add_example(${name} ${name}.cpp)
endforeach()
if(STB_INCLUDE_DIR AND STB_LIBRARY)
  add_example(resnet18 resnet18.cpp)
  target_include_directories(resnet18 SYSTEM PRIVATE ${STB_INCLUDE_DIR})
  target_link_libraries(resnet18 PRIVATE ${STB_LIBRARY})
endif()
