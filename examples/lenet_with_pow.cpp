// Traces a LeNet with a `pow`, and runs it backward to the input and every parameter.
// Usage: lenet_with_pow [DEVICE [BATCH [RESULTS.safetensors]]]

#include <iostream>

#include "lenet.h"

namespace fw = fusewright;

struct PoweredLeNet : LeNet {
  fw::Value operator()(fw::Value x) const { return log_softmax(pow(LeNet::operator()(x), 1.1)); }
};

int main(int argc, char** argv) try {
  const fw::Device device = fw::Device::named(argc > 1 ? argv[1] : "auto");
  const std::int64_t batch = argc > 2 ? std::stoll(argv[2]) : 64;

  PoweredLeNet net;
  // Fresh scores are about zero, and a negative one to the power 1.1 is NaN.
  fw::jit([&] { assign(net.fc2.bias, net.fc2.bias + 2); })();
  net.to(device);
  fw::Program traced = fw::trace(net, {{"image", fw::f32, {"N", 1, 28, 28}}});

  const auto [image, cotangent] =
      fw::jit([&] { return std::pair{fw::randn({batch, 1, 28, 28}), fw::randn({batch, 10})}; })();
  const auto forward_and_backward = fw::jit([&](fw::Value x, fw::Value g) {
    const fw::Value y = traced({x}).front();
    std::vector<fw::Value> wanted = net.parameters();
    wanted.push_back(x);
    return std::pair{y, gradients(y, wanted, g)};
  });
  const auto [output, gradients] = forward_and_backward(image.to(device), cotangent.to(device));

  fw::NamedTensors results{{"image", image},
                           {"cotangent", cotangent},
                           {"output", output},
                           {"grad.image", gradients.back()}};
  for (auto gradient = gradients.begin(); const fw::Member& member : net.state()) {
    results[member.name] = member.variable.tensor();
    results["grad." + member.name] = *gradient++;
  }
  const auto is_finite = fw::jit([](fw::Value x) { return all(isfinite(x)); }, {.reference = true});
  for (const auto& [name, tensor] : results) {
    if (!is_finite(tensor).item<bool>()) throw fw::Error(name + " is not finite");
  }
  std::cout << "the output and " << gradients.size() << " gradients are finite on "
            << output.device() << '\n';
  if (argc > 3) save_safetensors(argv[3], results);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
