#pragma once

#include <fusewright/fusewright.h>

/// From images of shape [N, 1, 28, 28] to ten scores each.
struct LeNet : fusewright::Module {
  explicit LeNet(double dropout = 0) : drop(dropout), has_dropout(dropout > 0) {}

  fusewright::Members members() override {
    return {{"conv1", conv1}, {"conv2", conv2}, {"fc1", fc1}, {"fc2", fc2}, {"drop", drop}};
  }

  fusewright::Value operator()(fusewright::Value x) const {
    x = max_pool2d(relu(conv1(x)), 2);
    x = max_pool2d(relu(conv2(x)), 2);
    x = relu(fc1(reshape(x, {x.shape()[0], 800})));
    return fc2(has_dropout ? drop(x) : x);
  }

  fusewright::nn::Conv2d conv1{1, 20, 5};
  fusewright::nn::Conv2d conv2{20, 50, 5};
  fusewright::nn::Linear fc1{800, 500};
  fusewright::nn::Linear fc2{500, 10};
  fusewright::nn::Dropout drop;
  bool has_dropout;
};
