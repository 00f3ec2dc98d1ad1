add_executable(cross_validation cross_validation/main.cpp cross_validation/chart.cpp cross_validation/flags.cpp)
target_link_libraries(cross_validation PRIVATE tare::tare fmt::fmt CLI11::CLI11)
set_target_properties(cross_validation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(will_it_fit will_it_fit.cpp)
target_link_libraries(will_it_fit PRIVATE tare::tare)
set_target_properties(will_it_fit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
