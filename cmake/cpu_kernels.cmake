# Only the CPU kernels see Eigen, oneDNN and the processor's own instructions.
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/src/cpu/*.cpp)

# The first two let loops vectorise and, unlike -ffast-math, change no result. Integers wrap, as in PyTorch.
# `omp simd` is only a hint to the compiler, and needs no OpenMP library.
set(cpu_options -fno-math-errno -fno-trapping-math -fwrapv -fopenmp-simd $<$<CONFIG:Release>:-O3>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 takes the placeholder values in its own AVX-512 headers for uninitialised ones, and warns of
  # the attributes on Eigen's packet types.
  list(APPEND cpu_options -Wno-maybe-uninitialized -Wno-uninitialized -Wno-ignored-attributes)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    list(APPEND cpu_options -Wno-array-bounds)  # And there, of an index in the headers of fmt 9 that cannot occur.
  endif()
else()
  # A loop marked `omp simd` need not vectorise for every type.
  list(APPEND cpu_options -Wno-pass-failed)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(is_x86 ON)
  # For Intel's AVX-512, compilers otherwise work in half registers, and a packet read back from two halves stalls.
  list(APPEND cpu_options -mprefer-vector-width=512)
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # On Windows, GCC assumes that the stack is aligned for wide registers, but does not align it (its bug 54412).
    list(APPEND cpu_options -Wa,-muse-unaligned-vector-move)
  endif()
endif()

function(add_cpu_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 kernels "" "" "SOURCES;OPTIONS")
  add_library(${target} OBJECT ${kernels_SOURCES})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_STANDARD 20 UNITY_BUILD_BATCH_SIZE 6)
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:tare_kernels,INCLUDE_DIRECTORIES>)
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:tare_kernels,COMPILE_OPTIONS> ${cpu_options} ${kernels_OPTIONS})
  # Eigen gets another namespace, or the linker would mix our instantiations with those of a user's program, which may
  # be built for other vector widths. tare does the threading itself.
  target_compile_definitions(${target} PRIVATE Eigen=tare_eigen EIGEN_DONT_PARALLELIZE)
  target_link_libraries(${target} PRIVATE Eigen3::Eigen ${TARE_FMT})
endfunction()

# Compiles the kernels once more, as one object, for processors with wider registers. The linker keeps one copy of each
# inline function, and might keep one that an older processor cannot run. So all that the object defines is renamed.
function(add_cpu_capability name)
  set(sources ${cpu_sources})
  list(FILTER sources EXCLUDE REGEX "/(capability|parallel|onednn)[.]cpp$")  # One copy of these serves all.
  add_cpu_kernels(tare_${name} SOURCES ${sources} OPTIONS ${ARGN} -fno-lto)
  set_target_properties(tare_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  set(renamed ${PROJECT_BINARY_DIR}/modules/${name}${CMAKE_CXX_OUTPUT_EXTENSION})
  set(script ${PROJECT_SOURCE_DIR}/cmake/rename_symbols.cmake)
  add_custom_command(OUTPUT ${renamed} DEPENDS tare_${name} $<TARGET_OBJECTS:tare_${name}> ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DOBJCOPY=${CMAKE_OBJCOPY} -DSUFFIX=${name} -DIS_COFF=${WIN32}
      -DINPUT=$<TARGET_OBJECTS:tare_${name}> -DOUTPUT=${renamed} -P ${script})
  add_module_objects(kernels ${renamed})
endfunction()

# A build for another machine cannot ask this one what it has.
if(TARE_NATIVE AND NOT CMAKE_CROSSCOMPILING)
  add_cpu_kernels(tare_cpu SOURCES ${cpu_sources} OPTIONS $<IF:$<BOOL:${is_x86}>,-march=native,-mcpu=native>)
else()
  add_cpu_kernels(tare_cpu SOURCES ${cpu_sources})
  if(is_x86 AND CMAKE_OBJCOPY AND NOT APPLE)
    set(TARE_CHOOSES_KERNELS ON)
    target_compile_definitions(tare_cpu PRIVATE TARE_CHOOSES_KERNELS)
    # kernels/src/cpu/capability.cpp asks the processor for the same features.
    add_cpu_capability(avx2 -mavx2 -mfma)
    add_cpu_capability(avx512 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma)
  elseif(is_x86)
    message(STATUS "The CPU kernels will use only SSE2. For speed, turn TARE_NATIVE on.")
  endif()
endif()
add_module_objects(kernels $<TARGET_OBJECTS:tare_cpu>)

if(TARE_HAS_ONEDNN)
  target_compile_definitions(tare_cpu PRIVATE TARE_HAS_ONEDNN)
  target_include_directories(tare_cpu SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(tare_cpu PRIVATE OpenMP::OpenMP_CXX)
  link_module(kernels ${ONEDNN_LIBRARY} OpenMP::OpenMP_CXX)
endif()
