# Only the CPU kernels see Eigen, oneDNN and the processor's own instructions.
file(GLOB_RECURSE cpu_kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/src/cpu/*.cpp)
add_library(tare_cpu OBJECT ${cpu_kernels})
set_target_properties(tare_cpu PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_STANDARD 20 UNITY_BUILD_BATCH_SIZE 6)
target_include_directories(tare_cpu PRIVATE $<TARGET_PROPERTY:tare_kernels,INCLUDE_DIRECTORIES>)
add_module_objects(kernels $<TARGET_OBJECTS:tare_cpu>)

# The first two let loops vectorise and, unlike -ffast-math, change no result. Integers wrap, as in PyTorch.
set(options -fno-math-errno -fno-trapping-math -fwrapv $<$<CONFIG:Release>:-O3>)
if(TARE_NATIVE)
  list(APPEND options -march=native)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    # For Intel's AVX-512, compilers otherwise work in half registers, and a packet read back from two halves stalls.
    list(APPEND options -mprefer-vector-width=512)
  endif()
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 takes the placeholder values in its own AVX-512 headers for uninitialised ones, and warns of
  # the attributes on Eigen's packet types.
  list(APPEND options -Wno-maybe-uninitialized -Wno-uninitialized -Wno-ignored-attributes)
else()
  # A loop marked `omp simd` need not vectorise for every type.
  list(APPEND options -Wno-pass-failed)
endif()

target_compile_options(tare_cpu PRIVATE $<TARGET_PROPERTY:tare_kernels,COMPILE_OPTIONS> ${options})

# Eigen gets another namespace, or the linker would mix our instantiations with those of a user's program, which may
# be built for other vector widths. tare does the threading itself.
target_compile_definitions(tare_cpu PRIVATE Eigen=tare_eigen EIGEN_DONT_PARALLELIZE)
target_link_libraries(tare_cpu PRIVATE Eigen3::Eigen fmt::fmt OpenMP::OpenMP_CXX)

if(TARE_HAS_ONEDNN)
  target_compile_definitions(tare_cpu PRIVATE TARE_HAS_ONEDNN)
  target_include_directories(tare_cpu SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  link_module(kernels ${ONEDNN_LIBRARY})
endif()
