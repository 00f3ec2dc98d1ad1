# This folder builds as a part of tare, and also alone against an installed tare:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
if(NOT TARGET tare::tare)
  project(tare_examples CXX)
  find_package(tare REQUIRED)
  find_package(CLI11 REQUIRED)
endif()
# These spend their time in the library, so they are built for speed of compiling.
add_compile_options(-O0)

function(add_example name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE tare::tare ${TARE_FMT} CLI11::CLI11)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  if(WIN32)
    target_sources(${name} PRIVATE windows/utf8.rc)
  endif()
endfunction()

add_example(cross_validation cross_validation/main.cpp cross_validation/chart.cpp cross_validation/flags.cpp)
foreach(name IN ITEMS first_loop csv_folds char_transformer gpt2 will_it_fit)
  add_example(${name} ${name}.cpp)
endforeach()
add_custom_target(run_cross_validation COMMAND cross_validation WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} USES_TERMINAL)

# Only resnet18 needs stb, to read images.
find_path(STB_INCLUDE_DIR stb_image_resize.h PATH_SUFFIXES stb)
if(EXISTS ${STB_INCLUDE_DIR}/stb_image_resize.h)
  add_example(resnet18 resnet18.cpp)
  target_include_directories(resnet18 SYSTEM PRIVATE ${STB_INCLUDE_DIR})
else()
  message(STATUS "No stb, so no resnet18 example. On Debian or Ubuntu: sudo apt-get install libstb-dev")
endif()
