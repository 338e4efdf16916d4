// Runs a fused kernel straight on Eigen's memory.

#include <fusewright/fusewright.h>

#include <Eigen/Core>
#include <iostream>

namespace fw = fusewright;

int main() try {
  const Eigen::MatrixXf scores{{1, 2, 5}, {1, 1, 2}};
  Eigen::Matrix<float, 2, 3, Eigen::RowMajor> shares;

  // A const pointer makes a read-only tensor. Strides count elements.
  const auto input =
      fw::Tensor::borrow(scores.data(), {2, 3}, {scores.rowStride(), scores.colStride()});
  const auto output = fw::Tensor::borrow(shares.data(), {2, 3});

  const auto normalise = fw::jit([](fw::Value x) { return x / sum(x, -1, fw::keepdims); });
  normalise.into({output}, input);
  std::cout << shares << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
