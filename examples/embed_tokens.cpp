// Embeds a sentence's token ids with all-MiniLM-L6-v2.
//
//   hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx --local-dir minilm
//   embed_tokens minilm/onnx/model.onnx 101 7592 2088 102

#include <fusewright/fusewright.h>

#include <iostream>

namespace fw = fusewright;

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: embed_tokens MODEL.onnx TOKEN_ID...\n";
    return 2;
  }
  std::vector<std::int64_t> ids;
  for (int i = 2; i < argc; ++i) ids.push_back(std::stoll(argv[i]));

  const fw::Device device = fw::Device::best();
  const fw::Program encoder = fw::load(argv[1], device);
  // The pooling is traced together with the model, and fuses with it.
  const auto embed = fw::jit([&](fw::Value tokens) {
    const fw::Value hidden = encoder({tokens, ones_like(tokens), zeros_like(tokens)}).front();
    const fw::Value pooled = mean(hidden, 1);
    return pooled / norm(pooled, -1, fw::keepdims);
  });
  for (const float element :
       embed(fw::Tensor::from(ids, {1, std::ssize(ids)}).to(device)).to_vector<float>())
    std::cout << element << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
