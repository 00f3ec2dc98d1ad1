include(${CMAKE_CURRENT_LIST_DIR}/embed_files.cmake)
set(TARE_INCLUDE_FOLDERS ${PROJECT_SOURCE_DIR}/include)

# A module is a folder with three parts: include/ has its public headers, internal/ those that the modules after it may
# use too, and src/ all that is its own. Its target, tare_NAME, links only the modules that it USES.
function(add_module folder)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "USES;LIBRARIES")
  cmake_path(GET folder FILENAME name)
  set(target tare_${name})

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/src/*.cpp)
  set(other_system windows)
  if(WIN32)
    set(other_system posix)
  endif()
  list(FILTER sources EXCLUDE REGEX "/${folder}/src/(cpu|cuda|${other_system})/")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH parent)
    cmake_path(GET parent FILENAME parent)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${parent})
  endforeach()
  add_library(${target} STATIC ${sources})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD_MODE GROUP
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Position-independent code would otherwise pay for a call at each use of a thread's variable.
  target_compile_options(${target} PRIVATE "$<$<PLATFORM_ID:Linux>:-fno-semantic-interposition;-ftls-model=initial-exec>")
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  list(TRANSFORM module_USES PREPEND tare_)
  target_link_libraries(${target} PUBLIC ${module_USES})
  link_module(${name} ${module_LIBRARIES})

  set(TARE_MODULES ${TARE_MODULES} ${folder} PARENT_SCOPE)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/include)
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/${folder}/include)
    set(TARE_INCLUDE_FOLDERS ${TARE_INCLUDE_FOLDERS} ${PROJECT_SOURCE_DIR}/${folder}/include PARENT_SCOPE)
  endif()
  set_property(GLOBAL APPEND PROPERTY TARE_OBJECTS $<TARGET_OBJECTS:${target}>)
endfunction()

# Gives a module outside libraries, or objects that were compiled with other flags or by another compiler.
function(link_module name)
  target_link_libraries(tare_${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY TARE_LIBRARIES ${ARGN})
endfunction()

function(add_module_objects name)
  target_sources(tare_${name} PRIVATE ${ARGN})
  set_property(GLOBAL APPEND PROPERTY TARE_OBJECTS ${ARGN})
endfunction()

# What programs link: one archive, tare::NAME, of all the modules so far.
function(add_archive target name)
  get_property(objects GLOBAL PROPERTY TARE_OBJECTS)
  get_property(libraries GLOBAL PROPERTY TARE_LIBRARIES)
  add_library(${target} STATIC ${objects})
  add_library(tare::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} LINKER_LANGUAGE CXX)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PRIVATE ${libraries})
  foreach(folder IN LISTS TARE_INCLUDE_FOLDERS)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
  endforeach()
  target_include_directories(${target} PUBLIC $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  # The objects that nvcc makes belong to that module's target.
  add_dependencies(${target} tare_kernels)
endfunction()
