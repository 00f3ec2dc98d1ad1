add_library(tare_commands STATIC src/replay.cpp src/trace.cpp)
target_include_directories(tare_commands PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tare_commands PUBLIC tare fmt::fmt PRIVATE nlohmann_json::nlohmann_json)

add_executable(tare_cli src/main.cpp)
set_target_properties(tare_cli PROPERTIES OUTPUT_NAME tare RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_definitions(tare_cli PRIVATE TARE_VERSION="${PROJECT_VERSION}")
target_link_libraries(tare_cli PRIVATE tare_commands CLI11::CLI11)
