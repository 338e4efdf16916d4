#include <fusewright/fusewright.h>

#include <iostream>

namespace fw = fusewright;

int main() try {
  auto f = [](fw::Value x, fw::Value e) { return fw::where(x > 0.5, fw::pow(x, e) * x, x * 0.1); };
  auto x = fw::Tensor::from<float>({0.25f, 1.0f, 2.0f}, {3});  // values, then shape
  auto e = fw::Tensor::from<float>({2.0f, 0.0f, 2.0f}, {3});

  auto fused = fw::jit(f);
  fw::Tensor y = fused(x, e);
  std::cout << "y = " << y << '\n';
  fused.into({y}, x, 3);  // into the caller's tensor; a number is an argument, not a constant
  std::cout << "with e = 3, the last is " << y.to_vector<float>().back() << '\n';

  auto step = fw::jit([f](fw::Value x, fw::Value e) {  // forward and backward together
    fw::Value loss = fw::sum(f(x, e));
    std::vector<fw::Value> g = fw::gradients(loss, {x, e});
    return std::tuple{loss, g[0], g[1]};
  });
  auto [loss, dx, de] = step(x, e);
  std::cout << "loss = " << loss.item<float>() << "\ndx = " << dx << '\n';

  auto [out, backward] = fused.vjp(x, e);  // forward now, backward later
  std::vector<fw::Tensor> grads = backward(fw::Tensor::from<float>({1.0f, 1.0f, 2.0f}, {3}));
  std::cout << "weighted dx = " << grads[0] << '\n';

  std::cout << fused.explain(x, e) << fused.dump(fw::Emit::cuda, x, e);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
