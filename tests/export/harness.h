#pragma once

// Exports a program, links it into a C program, and runs that.

#include <fmt/format.h>

#include "support/engines.h"

namespace fusewright::tests {

struct Platform {
  std::string name;
  ExportOptions options = {};
  int workers = 1;
  /// What goes before the program on its command line.
  std::string runner = {};

  bool is_cuda() const { return options.device == "cuda"; }
  bool is_arm() const { return options.target.starts_with("aarch64"); }
};

inline void PrintTo(const Platform& platform, std::ostream* stream) { *stream << platform.name; }

inline const Platform this_machine{"Native"};
inline const Platform arm{"Aarch64", {.target = "aarch64-linux-gnu"}, 2, "qemu-aarch64"};
inline const Platform cuda_card{"Cuda", {.device = "cuda"}};

inline void run_shell(const ScratchFolder& folder, const std::string& command) {
  const std::string log = folder / "log";
  // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): the commands are the tests' own
  if (std::system(
          fmt::format("cd '{}' && ({}) >log 2>&1", (folder / "").string(), command).c_str()) != 0)
    throw std::runtime_error(command + " failed:\n" + contents_of(log));
}

class ExportedProgram {
 public:
  ExportedProgram(Program program, Platform platform)
      : program_(std::move(program)), platform_(std::move(platform)) {
    program_.export_library("model", folder_ / "", platform_.options);
    const std::string header = contents_of(folder_ / "model.h");
    for (const TensorSpec& input : program_.inputs()) {
      for (const Dim& size : input.shape)
        std::ranges::copy_if(
            size.names(), std::back_inserter(sizes_),
            [&](const std::string& name) { return std::ranges::count(sizes_, name) == 0; });
    }
    std::string arguments;
    std::string sizes;
    for (std::size_t i = 0; i < program_.inputs().size() + program_.outputs().size(); ++i)
      arguments += fmt::format("arrays[{}], ", i);
    for (std::size_t i = 0; i < sizes_.size(); ++i) sizes += fmt::format("sizes[{}], ", i);
    const bool has_state = header.find("model_state*") != std::string::npos;
    folder_.write(
        "call.h",
        fmt::format("#define SIZES {}\n#define ARGUMENTS {}{}{}{}\n#define HAS_STATE {:d}\n#define "
                    "WORKERS {}\n",
                    platform_.is_cuda() ? sizes.substr(0, sizes.size() - 2) : sizes + "WORKERS",
                    arguments, sizes,
                    header.find("uint64_t seed") == std::string::npos ? "" : "seed, ",
                    has_state ? "state, " : "", has_state, platform_.workers));
    link();
  }

  /// The results of the last of some calls, whose seeds count from 1. `like` has their types.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& like,
                          int calls = 1) const {
    std::vector<Tensor> outputs;
    const int status = status_of(inputs, like, calls, &outputs);
    if (status != 0) throw std::runtime_error(fmt::format("the call returned {}", status));
    return outputs;
  }

  int status_of(const std::vector<Tensor>& inputs, const std::vector<Tensor>& like, int calls = 1,
                std::vector<Tensor>* outputs = nullptr) const {
    std::string data;
    std::string words = fmt::format("{} {} {}", calls, inputs.size(), like.size());
    for (const Tensor& input : inputs) {
      const Tensor plain = input.contiguous();
      if (plain.size() > 0) data.append(static_cast<const char*>(plain.data()), plain.nbytes());
      words += fmt::format(" {}", plain.nbytes());
    }
    for (const Tensor& output : like) words += fmt::format(" {}", output.nbytes());
    for (const std::string& name : sizes_) words += fmt::format(" {}", size_in(inputs, name));
    folder_.write("in", data);
    run_shell(folder_, fmt::format("{} ./main {} <in >out", platform_.runner, words));
    const std::string written = contents_of(folder_ / "out");
    const char* next = written.data() + 1;
    for (const Tensor& model : outputs == nullptr ? std::vector<Tensor>() : like) {
      outputs->push_back(Tensor::zeros(model.shape(), model.dtype()));
      std::copy_n(next, model.nbytes(),
                  static_cast<char*>(const_cast<void*>(outputs->back().data())));
      next += model.nbytes();
    }
    return written.front();
  }

 private:
  void link() const {
    const std::string flags = "-std=c99 -Wall -Wextra -Werror -pedantic -I. " SOURCE_FOLDER
                              "/tests/export/main.c -o main";
    if (!platform_.is_cuda())
      return run_shell(
          folder_, fmt::format("{} {} libmodel.a -lm -pthread",
                               platform_.is_arm() ? "aarch64-linux-gnu-gcc -static" : "cc", flags));
    run_shell(folder_, fmt::format("{0}/bin/nvcc --fmad=false -ptx model.cu && cc -DFOR_CUDA "
                                   "-isystem {0}/include model.c {1} "
                                   "-L{2} -L{0}/lib64 -lcuda -lcublas",
                                   CUDA_FOLDER, flags, SIMULATOR_FOLDER));
  }

  std::int64_t size_in(const std::vector<Tensor>& inputs, const std::string& name) const {
    for (auto input = inputs.begin(); const TensorSpec& spec : program_.inputs()) {
      const auto axis = std::ranges::find(spec.shape, name, &Dim::str);
      if (axis != spec.shape.end()) return input->shape()[axis - spec.shape.begin()];
      ++input;
    }
    throw std::runtime_error("no axis is just " + name);
  }

  ScratchFolder folder_;
  Program program_;
  Platform platform_;
  std::vector<std::string> sizes_;
};

}  // namespace fusewright::tests
