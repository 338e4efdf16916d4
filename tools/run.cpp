#include <fmt/format.h>
#include <fusewright/npy.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "job.h"

namespace fusewright::tools {
namespace {

using Json = nlohmann::ordered_json;

/// JSON has no NaN or infinity, so those become strings.
Json elements_of(const Tensor& tensor) {
  if (tensor.dtype() == bool_) return tensor.to_vector<bool>();
  if (!is_floating(tensor.dtype())) return tensor.to_vector<std::int64_t>();
  Json elements = Json::array();
  for (const double value : tensor.to_vector<double>()) {
    elements.push_back(std::isfinite(value)
                           ? Json(value)
                           : Json(std::isnan(value) ? "nan" : fmt::to_string(value)));
  }
  return elements;
}

Json nested(Json& elements, std::size_t& next, std::span<const std::int64_t> shape) {
  if (shape.empty()) return std::move(elements[next++]);
  Json list = Json::array();
  for (std::int64_t i = 0; i < shape.front(); ++i)
    list.push_back(nested(elements, next, shape.subspan(1)));
  return list;
}

/// A name from a model may be any text, and must not lead out of the folder or onto another's file.
std::string file_name_for(std::string name, std::set<std::string>& taken) {
  constexpr std::size_t longest = 200;
  name.resize(std::min(name.size(), longest));
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter == '/' || letter == '\\' || letter < ' '; },
      '_');
  if (name.starts_with('.')) name.front() = '_';
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

void require_inputs(const Job& job) {
  std::vector<std::string> missing;
  for (const TensorSpec& spec : job.program.inputs()) {
    if (!job.given.contains(spec.name))
      missing.push_back(fmt::format("{}: {}", spec.name, type_string(spec.dtype, spec.shape)));
  }
  if (missing.empty()) return;
  throw Error(fmt::format("missing input {}; pass --input NAME=FILE.npy, or --random",
                          fmt::join(missing, ", ")));
}

}  // namespace

int run_command(const Flags& flags) {
  Job job = load_job(flags);
  if (!flags.random) require_inputs(job);
  fix_sizes(job, flags);
  announce_device(job, flags);
  const std::vector<Tensor> outputs = job.program.run(complete_inputs(job));
  if (std::error_code error;
      !flags.out.empty() && !std::filesystem::create_directories(flags.out, error) && error) {
    throw Error(fmt::format("{}: cannot make the folder: {}", flags.out, error.message()));
  }
  Json report = Json::object();
  std::set<std::string> files;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = job.program.outputs()[i].name;
    const Tensor& output = outputs[i];
    if (!flags.out.empty())
      save_npy(std::filesystem::path(flags.out) / file_name_for(name, files), output);
    if (!flags.json) {
      std::cout << name << ": " << output << '\n';
      continue;
    }
    Json elements = elements_of(output);
    std::size_t next = 0;
    report[name] = {{"dtype", name_of(output.dtype())},
                    {"shape", output.shape()},
                    {"values", nested(elements, next, output.shape())}};
  }
  if (flags.json) std::cout << Json{{"outputs", report}} << '\n';
  return 0;
}

}  // namespace fusewright::tools
