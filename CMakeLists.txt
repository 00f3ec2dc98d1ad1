cmake_minimum_required(VERSION 3.22)
project(tare VERSION 0.1.0 LANGUAGES CXX)

option(TARE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TARE_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TARE_CUDA "Build the CUDA back end, if the toolkit and cuDNN are found" ON)
option(TARE_NATIVE "Tune the kernels for this machine's processor" ON)
option(TARE_ONEDNN "Use oneDNN, where found, for large matrix products and convolutions" ON)
option(TARE_WERROR "Treat the compiler's warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wpedantic $<$<BOOL:${TARE_WERROR}>:-Werror>)

include(GNUInstallDirs)
include(third_party/require.cmake)
foreach(dependency IN ITEMS cli11 cuda eigen fmt json onednn openmp zlib)
  include(third_party/${dependency}.cmake)
endforeach()

add_library(tare STATIC)
add_library(tare::tare ALIAS tare)
set_target_properties(tare PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(tare PUBLIC cxx_std_20)
# Position-independent code would otherwise pay for a call at each use of a thread's variable.
target_compile_options(tare PRIVATE -fno-semantic-interposition -ftls-model=initial-exec)
target_include_directories(tare
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tare PRIVATE fmt::fmt OpenMP::OpenMP_CXX ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# A module includes only those before it. Its public headers are in include/, all else in src/.
set(TARE_MODULES memory kernels tensor autograd nn inspect)
foreach(module IN LISTS TARE_MODULES)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${module}/src/*.cpp)
  list(FILTER sources EXCLUDE REGEX /src/cuda/[^/]*$)
  target_sources(tare PRIVATE ${sources})
  target_include_directories(tare PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${module}/include>)
endforeach()
# Parsing the standard headers would take half of the build, and -O3 gains nothing outside the kernels.
target_precompile_headers(tare PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp>")
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # With a precompiled header it reports these inside std::string, which asks it not to.
  target_compile_options(tare PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wno-array-bounds;-Wno-stringop-overread;-Wno-restrict>")
endif()
include(cmake/cpu_kernels.cmake)
if(TARE_HAS_CUDA)
  include(cmake/cuda_kernels.cmake)
endif()

add_subdirectory(cli)
if(TARE_BUILD_EXAMPLES OR TARE_BUILD_TESTS)
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
endif()
if(TARE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/install.cmake)
