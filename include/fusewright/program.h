#pragma once

#include <fusewright/detail/place.h>
#include <fusewright/detail/signature.h>
#include <fusewright/detail/tree.h>
#include <fusewright/inspect.h>
#include <fusewright/module.h>
#include <fusewright/options.h>
#include <fusewright/tensor.h>
#include <fusewright/value.h>

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fusewright {

namespace detail {
struct ProgramData;

/// A vector of tensors or a list in braces, for the length of one call.
struct Tensors : std::span<const Tensor> {
  Tensors(const std::vector<Tensor>& tensors) : span(tensors) {}
  Tensors(std::initializer_list<Tensor> tensors) : span(tensors) {}
};
}  // namespace detail

using NamedTensors = std::map<std::string, Tensor>;

struct ExportOptions {
  /// "cpu" or "cuda". The machine that exports needs no GPU.
  std::string device = "cpu";
  /// LLVM's name for the oldest CPU that must run it, such as "x86-64-v3". Empty means the CPU that
  /// the program compiles for or, with a target, all of that one's.
  std::string cpu = {};  // NOLINT(readability-redundant-member-init): lets callers leave it out
  /// "x86_64-linux-gnu" or "aarch64-linux-gnu". Empty means this machine's.
  std::string target = {};  // NOLINT(readability-redundant-member-init)
};

/// A graph with named inputs and outputs. Named sizes are bound by the inputs of each run. Its
/// members are the variables that it uses, and `to(dtype)` converts its inputs along with them.
class Program : public Module {
 public:
  Members members() override;

  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;

  /// Compiles on first use. Thread-safe.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;
  NamedTensors run_named(const NamedTensors& inputs) const;
  /// Writes the results into `outputs`, which may be strided and may overlap the inputs.
  void into(detail::Tensors outputs, detail::Tensors inputs) const;
  /// Compiles now, for every value of the named sizes.
  void compile(Device device = Device::cpu()) const;
  /// Inside another trace: adds this program's operations to it.
  std::vector<Value> operator()(const std::vector<Value>& inputs) const;

  Program with_options(const JitOptions& options) const;
  Program with_sizes(const SizeBindings& sizes) const;
  /// Adds an output `grad_NAME` for each named input or parameter: the gradient of the first
  /// output's sum.
  Program with_gradients(const std::vector<std::string>& input_names) const;

  /// Both describe a run on row-major inputs. A named size is an argument of the kernels, and
  /// counts as its example value in bytes.
  Explanation explain(Device device = Device::cpu()) const;
  std::string dump(const DumpOptions& what) const;

  /// Writes a `.safetensors` file with the graph and the weights, or a `.fw` graph file.
  void save(const std::filesystem::path& path) const;
  /// Writes a C library that needs no part of fusewright: `NAME.h` and `libNAME.a`, or for CUDA
  /// `NAME.h`, `NAME.cu` and `NAME.c`. It returns their paths, and writes all of them or none.
  std::vector<std::filesystem::path> export_library(const std::string& name,
                                                    const std::filesystem::path& folder,
                                                    const ExportOptions& options = {}) const;

 protected:
  void check_mode(bool training) const override;
  void converted_to(DType dtype) override;

 private:
  friend struct detail::ProgramData;
  explicit Program(std::shared_ptr<const detail::ProgramData> data) : data_(std::move(data)) {}

  std::shared_ptr<const detail::ProgramData> data_;
};

/// Reads a saved program, a `.fw` graph file or an `.onnx` model. An error lists every mistake in
/// it.
Program load(const std::filesystem::path& path);
Program load(const std::filesystem::path& path, Device device);
/// A graph file from memory. Errors call the text `source_name`.
Program parse_graph(std::string_view text, const std::string& source_name = "<graph>");
/// An ONNX model from memory. It cannot have external data.
Program parse_onnx(std::string_view bytes, const std::string& source_name = "<onnx>");
/// One expression, as the output `out`. Its unknown names are f32 inputs of `shape`.
Program parse_expression(std::string_view expression, const Shape& shape = {"N"});

namespace detail {
Program trace(const std::function<std::vector<Value>(std::vector<Value>)>& f,
              const std::vector<TensorSpec>& inputs, const std::vector<std::string>& output_names,
              Module* module = nullptr);
}

/// Records `f` as a program. Without names, the outputs are `out`, or `out0`, `out1` and so on.
template <detail::HasFixedSignature F>
  requires(!std::derived_from<F, Module>)
Program trace(F f, const std::vector<TensorSpec>& inputs,
              const std::vector<std::string>& output_names = {},
              detail::Place place = detail::Place::here()) {
  return detail::trace(
      detail::traced_at(place, detail::list_function<Value>(detail::to_traced(std::move(f)))),
      inputs, output_names);
}

/// Records a module in its present mode. The program shares its variables, under their names.
template <std::derived_from<Module> M>
Program trace(const M& module, const std::vector<TensorSpec>& inputs,
              const std::vector<std::string>& output_names = {},
              detail::Place place = detail::Place::here()) {
  // Listing members changes nothing, and is only not const so that it can name them plainly.
  M& listed = const_cast<M&>(module);
  const std::function<detail::SignatureOf<M>> f = std::ref(listed);
  return detail::trace(detail::traced_at(place, detail::list_function<Value>(detail::to_traced(f))),
                       inputs, output_names, &listed);
}

}  // namespace fusewright
