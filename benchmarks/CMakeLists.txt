# Within tare's build this makes tare's `workloads`. Built alone with -DLIBTORCH=PREFIX, it makes libtorch's.
if(TARGET tare)
  add_executable(workloads EXCLUDE_FROM_ALL workloads.cpp)
  target_link_libraries(workloads PRIVATE tare)
  return()
endif()

cmake_minimum_required(VERSION 3.22)
project(peer_workloads CXX)
add_executable(workloads workloads.cpp)
include(../third_party/libtorch.cmake)
use_libtorch(workloads)
