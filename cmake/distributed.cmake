# tare::rehearsal has all of <tare/distributed.hpp> that needs no MPI, which is enough for World::rehearsal().
# tare::distributed adds MPI and NCCL.
include(${PROJECT_SOURCE_DIR}/third_party/mpi.cmake)
set(folder ${PROJECT_SOURCE_DIR}/extras/distributed)
list(APPEND TARE_INCLUDE_FOLDERS ${folder}/include)

function(add_part name)
  add_library(tare_${name} STATIC ${ARGN})
  add_library(tare::${name} ALIAS tare_${name})
  set_target_properties(tare_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_include_directories(tare_${name} PRIVATE ${PROJECT_SOURCE_DIR} PUBLIC $<BUILD_INTERFACE:${folder}/include>)
  target_link_libraries(tare_${name} PRIVATE ${TARE_FMT})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS ${folder}/src/*.cpp)
add_part(rehearsal ${sources})
target_link_libraries(tare_rehearsal PUBLIC tare)
if(NOT TARE_HAS_MPI)
  return()
endif()

add_part(distributed ${folder}/src/mpi/mpi_job.cpp ${folder}/src/mpi/mpi_transport.cpp)
target_link_libraries(tare_distributed PUBLIC tare_rehearsal MPI::MPI_CXX)
# The loops that sum gradients must be vectorised.
target_compile_options(tare_distributed PRIVATE $<$<CONFIG:Release>:-O3>)
if(TARE_HAS_CUDA AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  target_sources(tare_distributed PRIVATE ${folder}/src/mpi/nccl_transport.cpp)
  target_compile_definitions(tare_distributed PRIVATE TARE_HAS_NCCL)
  target_include_directories(tare_distributed SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(tare_distributed PRIVATE ${NCCL_LIBRARY})
endif()
