# Only the CPU kernels see Eigen, oneDNN and the processor's own instructions.
file(GLOB cpu_kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/src/cpu/*.cpp)

# The first two let loops vectorise and, unlike -ffast-math, change no result. Integers wrap, as in PyTorch.
set(options -fno-math-errno -fno-trapping-math -fwrapv $<$<CONFIG:Release>:-O3>)
if(TARE_NATIVE)
  list(APPEND options -march=native)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 takes the placeholder values in its own AVX-512 headers for uninitialised ones, and warns of
  # the attributes on Eigen's packet types.
  list(APPEND options -Wno-maybe-uninitialized -Wno-uninitialized -Wno-ignored-attributes)
else()
  # A loop marked `omp simd` need not vectorise for every type.
  list(APPEND options -Wno-pass-failed)
endif()

# Eigen gets another namespace, or the linker would mix our instantiations with those of a user's program, which may
# be built for other vector widths. tare does the threading itself.
set(definitions Eigen=tare_eigen EIGEN_DONT_PARALLELIZE)
target_link_libraries(tare PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)

if(TARE_HAS_ONEDNN)
  list(APPEND definitions TARE_HAS_ONEDNN)
  target_include_directories(tare SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(tare PRIVATE ${ONEDNN_LIBRARY})
endif()

set_source_files_properties(${cpu_kernels} PROPERTIES COMPILE_OPTIONS "${options}" COMPILE_DEFINITIONS "${definitions}"
  SKIP_PRECOMPILE_HEADERS ON)
