// Saves a BatchNorm1d in eval mode from a device, for load_batch_norm.cpp.
// Usage: save_batch_norm FILE.safetensors [DEVICE]

#include <fusewright/fusewright.h>

#include <iostream>

namespace fw = fusewright;

int main(int argc, char** argv) try {
  if (argc < 2) throw fw::Error("usage: save_batch_norm FILE.safetensors [DEVICE]");
  const fw::Device device = fw::Device::named(argc > 2 ? argv[2] : "auto");
  fw::nn::BatchNorm1d norm(10, {.eps = 0, .momentum = 1});
  norm.to(device);
  // One batch leaves channel c with a running mean of c, and a running variance of 4.
  const auto train = fw::jit([&](fw::Value offsets) { return norm(offsets + fw::arange(10)); });
  train(fw::Tensor::from<float>({-2, 0, 2}, {3, 1}).to(device));
  norm.eval();
  fw::trace(norm, {{"x", fw::f32, {"N", 10}}}, {"y"}).save(argv[1]);
  std::cout << "saved from " << norm.running_mean.tensor().device() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
