// The reference interpreter. It is written to be plainly right, not fast.

#include "graph/passes/instantiate.h"
#include "process/float_mode.h"
#include "runtime/reference/reference.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {
namespace {

void write(const Elements& elements, const Tensor& output) {
  const DType dtype = output.dtype();
  const Tensor host = Tensor::empty(output.shape(), dtype);
  auto* bytes = static_cast<std::byte*>(write_access(host));
  for (const Scalar element : elements) {
    store_scalar(bytes, element, dtype);
    bytes += size_of(dtype);
  }
  output.copy_from(host);
}

class Interpreter final : public Executable {
 public:
  explicit Interpreter(Graph graph) : graph_(std::move(graph)) {}

  void run(std::span<const Argument> inputs, std::span<const Tensor> outputs) const override {
    const DefaultFloatMode mode;
    const std::vector<Elements> values =
        reference_values(graph_, mapped(inputs.first(graph_.input_count()), elements_of), false);
    for (std::size_t i = 0; i < outputs.size(); ++i) write(values[graph_.outputs()[i]], outputs[i]);
  }

 private:
  Graph graph_;
};

}  // namespace

Binder make_interpreter(Trace trace) {
  return [trace = std::move(trace)](const SizeBindings& sizes) {
    return std::make_unique<Interpreter>(Graph(with_sizes(trace, sizes)));
  };
}

}  // namespace fusewright::detail
