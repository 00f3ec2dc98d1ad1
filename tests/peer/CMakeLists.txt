# Builds the cases against libtorch, to measure the expected values: see docs/development.md.
cmake_minimum_required(VERSION 3.22)
project(peer CXX)
file(GLOB sources *.cpp)
add_executable(print_answers ${sources})
set_target_properties(print_answers PROPERTIES UNITY_BUILD ON)
include(../../third_party/libtorch.cmake)
use_libtorch(print_answers)
