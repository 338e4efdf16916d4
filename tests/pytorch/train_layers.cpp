// Trains a model of every kind of layer for three steps, from weights that PyTorch saved.
// Usage: train_layers OPTIMISER FOLDER

#include <fusewright/fusewright.h>

#include <iostream>

namespace fw = fusewright;
namespace nn = fw::nn;

namespace {

struct Net : fw::Module {
  fw::Members members() override {
    return {{"embed", embed},
            {"attention", attention},
            {"norms", norms},
            {"convs", convs},
            {"head", head}};
  }

  fw::Value operator()(fw::Value tokens) const {
    const fw::Value x = embed(tokens);
    return head(convs(norms(x + attention(x) + attention.attend(x, sin(x), cos(x)))));
  }

  nn::Embedding embed{11, 8};
  nn::MultiheadAttention attention{8, 2, {.is_causal = true}};
  nn::Sequential norms{nn::LayerNorm(8), fw::tanh, nn::RMSNorm({6, 8})};
  nn::Sequential convs{nn::Conv1d(6, 4, 3, {.stride = 2, .padding = 1, .groups = 2, .bias = false}),
                       nn::BatchNorm1d(4), fw::silu,
                       nn::ConvTranspose1d(4, 6, 3, {.stride = 2, .output_padding = 1}),
                       nn::GroupNorm(2, 6)};
  nn::Linear head{10, 3};
};

std::unique_ptr<nn::Optimizer> optimiser_named(std::string_view name,
                                               const nn::Parameters& parameters) {
  if (name == "sgd")
    return std::make_unique<nn::SGD>(
        parameters, nn::SGDOptions{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01});
  if (name == "nesterov")
    return std::make_unique<nn::SGD>(parameters,
                                     nn::SGDOptions{.lr = 0.1, .momentum = 0.9, .nesterov = true});
  if (name == "adam")
    return std::make_unique<nn::Adam>(parameters, nn::AdamOptions{.lr = 0.01, .weight_decay = 0.1});
  return std::make_unique<nn::AdamW>(parameters, nn::AdamWOptions{.lr = 0.01});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const std::filesystem::path folder = argv[2];
  Net net;
  const auto optimiser = optimiser_named(argv[1], net.parameters());
  net.to(fw::f64);
  load_state(folder / "before.safetensors", net);
  const fw::Tensor tokens = fw::load_safetensors(folder / "data.safetensors").at("tokens");
  const auto step = fw::jit([&](fw::Value x) {
    fw::Value loss = mean(square(net(x) - 1));
    optimiser->update(gradients(loss, net.parameters()));
    return loss;
  });
  for (int i = 0; i < 3; ++i) step(tokens);
  fw::save_state(folder / "after.safetensors", {{"net", net}, {"optimiser", *optimiser}});
  net.eval();
  fw::trace(net, {{"tokens", fw::i64, {"N", 6}}}).save(folder / "program.safetensors");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
