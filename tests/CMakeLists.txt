include(${PROJECT_SOURCE_DIR}/third_party/catch2.cmake)
# Tests spend their time in the library, so their own code is built for speed of compiling.
add_compile_options(-O0)

file(GLOB case_sources CONFIGURE_DEPENDS peer/*_cases.cpp)
add_library(peer_cases STATIC ${case_sources} peer/measure.cpp)
target_link_libraries(peer_cases PUBLIC tare)
add_executable(print_answers peer/print_answers.cpp)
target_link_libraries(print_answers PRIVATE peer_cases)

file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
if(TARE_HAS_CUDA)
  list(APPEND test_sources cuda/descriptors_test.cpp)
endif()
add_library(test_objects OBJECT main.cpp emulation/emulated_gpu.cpp ${test_sources})
set_source_files_properties(emulation/emulated_gpu.cpp PROPERTIES COMPILE_OPTIONS "-O1;-fwrapv")
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(test_objects PROPERTIES UNITY_BUILD_BATCH_SIZE 7)
target_link_libraries(test_objects PUBLIC peer_cases tare_commands Catch2::Catch2 ZLIB::ZLIB)
target_compile_definitions(test_objects PRIVATE TARE_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TARE_COMMAND="$<TARGET_FILE:tare_cli>"
  TARE_LESSON_PROGRAM="$<TARGET_FILE:lesson_inference>")
add_dependencies(test_objects tare_cli lesson_inference)
add_executable(tare_tests)
target_link_libraries(tare_tests PRIVATE test_objects)
foreach(source IN LISTS test_sources)
  get_filename_component(file ${source} NAME_WE)
  string(REGEX REPLACE "_test$" "" name ${file})
  add_test(NAME ${name} COMMAND tare_tests --filenames-as-tags "[#${file}]" --warn NoAssertions)
endforeach()
set_tests_properties(gpu PROPERTIES ENVIRONMENT TARE_TEST_DEVICE=cuda SKIP_RETURN_CODE 77)

if(TARE_HAS_CUDA)
  target_include_directories(test_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
  # The same tests again, with cuda made of a mock runtime and the GPU's kernels on the host.
  add_executable(tare_tests_on_mock emulation/mock_runtime.cpp)
  target_link_libraries(tare_tests_on_mock PRIVATE test_objects)
  add_test(NAME mock_runtime COMMAND tare_tests_on_mock --filenames-as-tags
    "[mockable],[#devices_test],[#ops_test],[#tensor_test],[#nn_test],[#data_test],[#layers_test],[#save_test],[#saving_test]")
  set_tests_properties(mock_runtime PROPERTIES ENVIRONMENT TARE_TEST_DEVICE=cuda)
endif()

# Every public header must compile alone.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*/include/tare/*/*.hpp)
foreach(header IN LISTS headers)
  string(REGEX REPLACE ".*/include/" "" header ${header})
  file(CONFIGURE OUTPUT alone/${header}.cpp CONTENT "#include <${header}>\n")
  list(APPEND lone_headers ${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.cpp)
endforeach()
add_library(lone_headers OBJECT ${lone_headers})
target_link_libraries(lone_headers PRIVATE tare)
set_target_properties(lone_headers PROPERTIES UNITY_BUILD OFF)

# Every block of C++ in the manual must compile and run.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT manual.cpp DEPENDS ${pages} extract_code.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DPAGES=${pages}" -P ${CMAKE_CURRENT_SOURCE_DIR}/extract_code.cmake)
add_executable(manual manual.cpp)
set_target_properties(manual PROPERTIES UNITY_BUILD OFF)
target_compile_options(manual PRIVATE -Wno-unused)
target_link_libraries(manual PRIVATE tare)
add_test(NAME manual COMMAND manual)

add_test(NAME command COMMAND tare_cli replay ${CMAKE_CURRENT_SOURCE_DIR}/data/allocator/oom_fragmentation.jsonl)
set_tests_properties(command PROPERTIES PASS_REGULAR_EXPRESSION "first out of memory: event [0-9]+")

add_test(NAME first_loop COMMAND first_loop)
set_tests_properties(first_loop PROPERTIES PASS_REGULAR_EXPRESSION "accuracy on new points: 0.9")
add_test(NAME csv_folds COMMAND csv_folds ${CMAKE_CURRENT_SOURCE_DIR}/data/files/rings.csv --label ring --ignore id)
set_tests_properties(csv_folds PROPERTIES PASS_REGULAR_EXPRESSION "150 rows, 2 features, 3 classes.*mean accuracy (0.9|1 )")
# Guessing would give 5.5, and the letters' frequencies alone about 3.2.
add_test(NAME char_transformer COMMAND char_transformer ${PROJECT_SOURCE_DIR}/LICENSE --steps 40)
set_tests_properties(char_transformer PROPERTIES PASS_REGULAR_EXPRESSION "step 40: loss [012][.]")

add_test(NAME will_it_fit COMMAND will_it_fit 8GiB)
set_tests_properties(will_it_fit PROPERTIES PASS_REGULAR_EXPRESSION "images: fits.*tokens: fits.*billion: does not fit")

set(FASHION_MNIST /usr/share/datasets/fashion-mnist CACHE PATH "The data set that the example's test reads")
add_test(NAME cross_validation COMMAND cross_validation --device sim --samples 3000 --data ${FASHION_MNIST})
set(flat_fold "  fold [^\n]*allocated 0 B[^\n]*\n")
set_tests_properties(cross_validation PROPERTIES PASS_REGULAR_EXPRESSION
  "fold [34]/5 [.]* OutOfMemoryError.*most likely a leak.*keep their graphs alive.*${flat_fold}${flat_fold}${flat_fold}${flat_fold}${flat_fold}  mean accuracy 0.[789]")

# A project of its own must build against the installed package.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
add_test(NAME package COMMAND ${CMAKE_CTEST_COMMAND}
  --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/package ${CMAKE_CURRENT_BINARY_DIR}/package
  --build-generator ${CMAKE_GENERATOR}
  --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                  "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
  --test-command fit_line)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(package PROPERTIES FIXTURES_REQUIRED installed)
