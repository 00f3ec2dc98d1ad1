cmake_minimum_required(VERSION 3.22)
project(fit_line CXX)

# A project needs just one of these three.
if(TARE_URL)
  include(FetchContent)
  FetchContent_Declare(tare GIT_REPOSITORY ${TARE_URL} GIT_TAG ${TARE_TAG})
  FetchContent_MakeAvailable(tare)
elseif(TARE_FOLDER)
  add_subdirectory(${TARE_FOLDER} tare)
else()
  find_package(tare 0.1 REQUIRED)
endif()

add_executable(fit_line fit_line.cpp)
target_link_libraries(fit_line PRIVATE tare::tare)

add_executable(for_libtorch for_libtorch.cpp)
target_link_libraries(for_libtorch PRIVATE tare::torch)
