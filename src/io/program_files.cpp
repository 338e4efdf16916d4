// Saves and loads whole programs.

#include <iterator>

#include "graph/fail.h"
#include "io/files.h"
#include "io/onnx/import.h"
#include "io/program_data.h"
#include "io/safetensors_file.h"

namespace fusewright {

using namespace detail;

namespace {

constexpr const char* graph_key = "fusewright.graph";

Program load_saved_program(const std::filesystem::path& path) {
  const SafetensorsFile file = SafetensorsFile::read(path);
  const auto graph = file.metadata.find(graph_key);
  if (graph == file.metadata.end())
    fail("{}: holds weights but no graph; build the model, and fill it with load_state",
         path.string());
  Program program = parse_graph(graph->second, path.string());
  fill_from(path, file.tensors, program.state());
  return program;
}

}  // namespace

void Program::save(const std::filesystem::path& path) const {
  if (path.extension() == ".safetensors")
    return SafetensorsFile{tensors_of(data_->members()), {{graph_key, dump(Emit::graph)}}}.write(
        path);
  if (path.extension() != ".fw")
    fail("{}: the name of a saved program must end in .safetensors, or in .fw for a graph file",
         path.string());
  if (!data_->state.empty())
    fail(
        "{}: a graph file cannot hold the tensors that this program captured; save it as "
        ".safetensors",
        path.string());
  write_atomically(path, {dump(Emit::graph)});
}

Program load(const std::filesystem::path& path) {
  if (path.extension() == ".safetensors") return load_saved_program(path);
  if (path.extension() == ".onnx") return onnx::load(path);
  std::ifstream file = open_for_reading(path);
  if (path.extension() == ".npy")
    fail("{}: cannot load a .npy file as a program; use a .fw, .onnx or .safetensors file",
         path.string());
  return parse_graph(std::string(std::istreambuf_iterator<char>(file), {}), path.string());
}

Program load(const std::filesystem::path& path, Device device) {
  Program program = load(path);
  program.to(device);
  return program;
}

}  // namespace fusewright
