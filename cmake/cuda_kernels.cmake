# Adds the CUDA back end. nvcc runs as a plain command, so that a project that includes tare need not enable CMake's
# CUDA language, which also knows C++20 only from 3.25.2.
set(TARE_CUDA_ARCHITECTURES "" CACHE STRING "Compute capabilities such as 80;90. Empty: this machine's GPUs, or else 75")
set(architectures ${TARE_CUDA_ARCHITECTURES})
if(NOT architectures AND TARE_NATIVE)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    RESULT_VARIABLE failed OUTPUT_VARIABLE present ERROR_QUIET)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-arch OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  list(SORT known COMPARE NATURAL ORDER DESCENDING)
  string(REPLACE "." "" present "${present}")
  string(REGEX MATCHALL "[0-9]+" present "${present}")
  # For each GPU, the newest that it can run and that this nvcc knows.
  foreach(gpu IN LISTS present)
    foreach(candidate IN LISTS known)
      if(NOT failed AND candidate LESS_EQUAL gpu AND candidate GREATER_EQUAL 70)
        list(APPEND architectures ${candidate})
        break()
      endif()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES architectures)
endif()
if(NOT architectures)
  set(architectures 75)
endif()

set(flags -std=c++20 -O3 -DNDEBUG --expt-relaxed-constexpr -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler=-fPIC,-Wall,-Wextra)
if(TARE_WERROR)
  list(APPEND flags -Werror=all-warnings)
endif()
# With the PTX too, which the driver compiles for any newer GPU.
foreach(architecture IN LISTS architectures)
  list(APPEND flags "-gencode=arch=compute_${architecture},code=[sm_${architecture},compute_${architecture}]")
endforeach()
list(APPEND flags -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/memory/include -I${PROJECT_SOURCE_DIR}/kernels/include)

file(GLOB device_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/src/cuda/*.cu)
foreach(source IN LISTS device_sources)
  get_filename_component(name ${source} NAME)
  set(object ${PROJECT_BINARY_DIR}/${name}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d COMMENT "Building CUDA object ${name}" VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${flags} -MD -MF ${object}.d -c ${source} -o ${object})
  target_sources(tare PRIVATE ${object})
endforeach()

file(GLOB host_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*/src/cuda/*.cpp)
target_sources(tare PRIVATE ${host_sources})
set_source_files_properties(${host_sources} PROPERTIES UNITY_GROUP cuda)
target_compile_definitions(tare PRIVATE TARE_HAS_CUDA)
target_include_directories(tare SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
# By path, so that the installed package needs no search of its own.
target_link_libraries(tare PRIVATE ${CUDNN_LIBRARY} ${CUDA_cublas_LIBRARY} ${CUDA_cudart_LIBRARY})
