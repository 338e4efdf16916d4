// Times training steps for models.py, which interleaves them with PyTorch's. For each line "MODEL
// STEPS" that it reads, it prints the seconds per step, and the bytes allocated and pages faulted.

#include <sys/resource.h>

#include <iostream>
#include <limits>

#include "../examples/lenet.h"

namespace fw = fusewright;

namespace {

/// Pre-norm, with its causal attention written out.
struct TransformerBlock : fw::Module {
  static constexpr std::int64_t width = 128;
  static constexpr std::int64_t heads = 4;

  fw::Members members() override {
    return {{"norm1", norm1}, {"qkv", qkv}, {"out", out},
            {"norm2", norm2}, {"up", up},   {"down", down}};
  }

  fw::Value operator()(fw::Value x) const {
    const fw::Dim batch = x.shape()[0];
    const fw::Dim length = x.shape()[1];
    std::vector<fw::Value> parts = split(qkv(norm1(x)), 3, -1);
    for (fw::Value& part : parts)
      part = swapaxes(reshape(part, {batch, length, heads, width / heads}), 1, 2);
    const fw::Value scores = matmul(parts[0], swapaxes(parts[1], 2, 3)) * fw::rsqrt(width / heads);
    const fw::Value is_past = fw::iota({length, length}, 0) >= fw::iota({length, length}, 1);
    const fw::Value weights =
        softmax(where(is_past, scores, -std::numeric_limits<double>::infinity()));
    x += out(reshape(swapaxes(matmul(weights, parts[2]), 1, 2), x.shape()));
    return x + down(gelu(up(norm2(x))));
  }

  fw::nn::LayerNorm norm1{width};
  fw::nn::Linear qkv{width, 3 * width};
  fw::nn::Linear out{width, width};
  fw::nn::LayerNorm norm2{width};
  fw::nn::Linear up{width, 4 * width};
  fw::nn::Linear down{4 * width, width};
};

template <typename Net, typename Loss>
std::function<void()> training_step(Net net, Loss loss_of, const fw::Tensor& x,
                                    const fw::Tensor& target) {
  const fw::nn::Parameters parameters = net.parameters();
  const auto step =
      fw::jit([=, adam = fw::nn::Adam(parameters)](fw::Value input, fw::Value wanted) {
        fw::Value loss = loss_of(net(input), wanted);
        adam.update(gradients(loss, parameters));
        return loss;
      });
  return [=] { step(x, target); };
}

fw::Tensor normal(const fw::Shape& shape) {
  return fw::jit([&] { return fw::randn(shape); })();
}

long pages_faulted() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

}  // namespace

int main() try {
  const fw::Tensor labels = fw::jit([] { return fw::arange(64) % 10; })();
  const std::map<std::string, std::function<void()>> steps{
      {"lenet", training_step(
                    LeNet(), [](fw::Value y, fw::Value t) { return cross_entropy(y, t); },
                    normal({64, 1, 28, 28}), labels)},
      {"transformer",
       training_step(
           TransformerBlock(), [](fw::Value y, fw::Value t) { return mse_loss(y, t); },
           normal({16, 128, 128}), normal({16, 128, 128}))}};
  std::string name;
  for (int count = 0; std::cin >> name >> count;) {
    const std::int64_t bytes = fw::statistics().allocated_bytes;
    const long pages = pages_faulted();
    const double seconds = fw::Device::cpu().time([&] {
      for (int i = 0; i < count; ++i) steps.at(name)();
    });
    std::cout << seconds / count << ' ' << fw::statistics().allocated_bytes - bytes << ' '
              << pages_faulted() - pages << '\n'
              << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
