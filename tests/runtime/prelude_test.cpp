#include <cstring>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_EVERY_DEVICE(Weights);

TEST_P(Weights, WhatIsDerivedFromThemFollowsEveryKindOfChange) {
  const Variable weight(tensor({1, 4}));
  const auto f = jit([&](Value x) { return x * sqrt(weight); });
  const Tensor x = tensor({1, 10});
  EXPECT_THAT(f(x), has_values({1, 20}));
  weight.tensor().copy_from(tensor({9, 16}));
  EXPECT_THAT(f(x), has_values({3, 40}));
  jit([&] { assign(weight, weight.value() * 4); })();
  EXPECT_THAT(f(x), has_values({6, 80}));
  weight.reset(tensor({25, 1}));
  EXPECT_THAT(f(x), has_values({5, 10}));
  f.into({weight.tensor()}, tensor({5, 4}));
  EXPECT_THAT(f(x), has_values({5, 20}));
}

TEST(HostWeights, APointerThatWasHandedOutMayWriteAtAnyTime) {
  const Variable weight(Tensor::full({1}, 4));
  const auto f = jit([&](Value x) { return x * sqrt(weight); });
  EXPECT_THAT(f(1.0), has_values({2}));
  auto* element = weight.tensor().mutable_data<float>();
  for (const float root : {3.0F, 5.0F}) {
    *element = root * root;
    EXPECT_THAT(f(1.0), has_values({root}));
  }
}

TEST(HostWeights, TheWorkIsNotDoneAgainWhileTheyStayTheSame) {
  const ScratchFolder folder;
  save_npy(folder / "w.npy", Tensor::full({1}, 4));
  for (const Variable& weight :
       std::vector<Variable>{Variable(Tensor::full({1}, 4)), Variable(load_npy(folder / "w.npy")),
                             Variable(Tensor::from<float>({4})), nn::Linear(1, 1).bias}) {
    weight.tensor().copy_from(Tensor::full({1}, 4));
    const auto f = jit([&](Value x) { return x * sqrt(weight); });
    EXPECT_THAT(f(1.0), has_values({2}));
    // Behind the library's back.
    *const_cast<float*>(weight.tensor().data<float>()) = 9;
    EXPECT_THAT(f(2.0), has_values({4}));
  }
}

TEST(HostWeights, InHalfPrecisionAreConvertedOnceForAConvolution) {
  const Tensor x = Tensor::full({1, 32, 32}, 1, bf16);
  const Tensor bias = Tensor::zeros({32}, bf16);
  const Variable calls(Tensor::zeros({}));
  using Use = std::function<Value(Value, const Variable&)>;
  for (const Use& use :
       std::vector<Use>{[](Value v, const Variable& w) { return conv1d(v, w); },
                        [](Value v, const Variable& w) { return conv1d(v, w.tensor()); },
                        [&](Value v, const Variable& w) { return conv1d(v, w, bias); },
                        [&](Value v, const Variable& w) {
                          assign(calls, calls + 1);
                          return conv1d(v, w);
                        }}) {
    const Variable weight(Tensor::full({32, 32, 1}, 1, bf16));
    const auto f = jit([&](Value v) { return min(use(v, weight)); });
    EXPECT_THAT(f(x), has_values({32}));
    std::memset(const_cast<void*>(weight.tensor().data()), 0, weight.tensor().nbytes());
    EXPECT_THAT(f(x), has_values({32}));
    weight.tensor().copy_from(Tensor::full({32, 32, 1}, 2));
    EXPECT_THAT(f(x), has_values({64}));
  }
  EXPECT_THAT(calls.tensor(), has_values({3}));
}

TEST(HostWeights, AConvolutionThatUpdatesItsWeightsSeesThemChange) {
  const Variable weight(Tensor::full({16, 16, 3, 3}, 1));
  const auto step = jit([&](Value x) {
    const Value y = conv2d(x, weight);
    assign(weight, weight.value() + 1);
    return max(y);
  });
  const auto apply = jit([&](Value x) { return max(conv2d(x, weight)); });
  const Tensor x = Tensor::full({1, 16, 4, 4}, 1);
  EXPECT_THAT(step(x), has_values({144}));
  EXPECT_THAT(apply(x), has_values({288}));
}

}  // namespace
}  // namespace fusewright::tests
