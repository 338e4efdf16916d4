require_package(CLI11 2 libcli11-dev)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fusewright_command ${sources})
compile_by_folder(fusewright_command)
set_target_properties(fusewright_command PROPERTIES OUTPUT_NAME fusewright EXPORT_NAME command)
add_executable(fusewright::command ALIAS fusewright_command)
target_link_libraries(fusewright_command PRIVATE
  fusewright CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(fusewright_command PRIVATE FUSEWRIGHT_VERSION="${PROJECT_VERSION}")
