// Runs a saved model whose source it lacks: loads it onto a device, and then moves and converts it.
// Usage: load_batch_norm FILE.safetensors [DEVICE]

#include <fusewright/fusewright.h>

#include <iostream>

namespace fw = fusewright;

int main(int argc, char** argv) try {
  if (argc < 2) throw fw::Error("usage: load_batch_norm FILE.safetensors [DEVICE]");
  fw::Program model = fw::load(argv[1], fw::Device::named(argc > 2 ? argv[2] : "auto"));
  model.to(fw::Device::cpu());
  for (const fw::DType dtype : {fw::f32, fw::f16}) {
    model.to(dtype);
    for (const std::int64_t batch : {6, 1, 33}) {
      const fw::Tensor y = model.run({fw::Tensor::full({batch, 10}, 4, dtype)}).front();
      const std::vector<float> values = y.to_vector<float>();
      std::cout << name_of(y.dtype()) << " on " << y.device() << ", row " << batch << ":";
      for (auto value = values.end() - 10; value != values.end(); ++value)
        std::cout << ' ' << *value;
      std::cout << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
