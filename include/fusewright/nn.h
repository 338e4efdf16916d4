#pragma once

// Layers, with PyTorch's names, layouts and initial distributions.

#include <fusewright/error.h>
#include <fusewright/module.h>
#include <fusewright/ops.h>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace fusewright::nn {

struct LinearOptions {
  bool bias = true;
};

struct Linear : Module {
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }
  Value operator()(const Value& x) const { return linear(x, weight, bias); }

  Parameter weight;
  Parameter bias;
};

struct ConvOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  /// Only for a transposed convolution.
  PerAxis output_padding = 0;
};

/// Use one of the names below.
class Conv : public Module {
 public:
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }
  Value operator()(const Value& x) const;

  Parameter weight;
  Parameter bias;

 protected:
  Conv(int rank, bool transposed, std::int64_t in_channels, std::int64_t out_channels,
       const PerAxis& kernel_size, ConvOptions options);

 private:
  bool transposed_;
  ConvOptions options_;
};

template <int Rank, bool Transposed>
struct ConvOfRank : Conv {
  ConvOfRank(std::int64_t in_channels, std::int64_t out_channels, const PerAxis& kernel_size,
             const ConvOptions& options = {})
      : Conv(Rank, Transposed, in_channels, out_channels, kernel_size, options) {}
};

using Conv1d = ConvOfRank<1, false>;
using Conv2d = ConvOfRank<2, false>;
using Conv3d = ConvOfRank<3, false>;
using ConvTranspose1d = ConvOfRank<1, true>;
using ConvTranspose2d = ConvOfRank<2, true>;
using ConvTranspose3d = ConvOfRank<3, true>;

struct NormOptions {
  /// The default is that of the operation.
  std::optional<double> eps = std::nullopt;
  /// False leaves out the weight and the bias.
  bool affine = true;
  /// Only for `BatchNorm`: the share of each batch in the running statistics.
  double momentum = 0.1;
};

/// What the normalisations share.
class Norm : public Module {
 public:
  Members members() override { return {{"weight", weight}, {"bias", bias}}; }

  Parameter weight;
  Parameter bias;

 protected:
  Norm(const Sizes& shape, const NormOptions& options, double default_eps, bool has_bias);

  Sizes shape_;
  double eps_;
};

/// Takes any number of axes after the channels.
class BatchNorm : public Norm {
 public:
  explicit BatchNorm(std::int64_t num_features, const NormOptions& options = {});
  Members members() override;
  /// In training it uses the batch's statistics, and updates the running ones.
  Value operator()(const Value& x) const;

  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;

 private:
  double momentum_;
};

using BatchNorm1d = BatchNorm;
using BatchNorm2d = BatchNorm;
using BatchNorm3d = BatchNorm;

struct LayerNorm : Norm {
  explicit LayerNorm(const PerAxis& shape, const NormOptions& options = {})
      : Norm(shape.values, options, 1e-5, true) {}
  Value operator()(const Value& x) const;
};

struct RMSNorm : Norm {
  explicit RMSNorm(const PerAxis& shape, const NormOptions& options = {})
      : Norm(shape.values, options, 1e-6, false) {}
  Value operator()(const Value& x) const;
};

class GroupNorm : public Norm {
 public:
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const NormOptions& options = {});
  Value operator()(const Value& x) const { return group_norm(x, groups_, weight, bias, eps_); }

 private:
  std::int64_t groups_;
};

struct Embedding : Module {
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim);
  Members members() override { return {{"weight", weight}}; }
  Value operator()(const Value& index) const { return embedding(index, weight); }

  Parameter weight;
};

class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5);
  Members members() override { return {}; }
  Value operator()(const Value& x) const { return is_training() ? dropout(x, p_) : x; }

 private:
  double p_;
};

struct AttentionOptions {
  bool is_causal = false;
  bool bias = true;
};

/// On arrays of shape [..., length, embed_dim], as with PyTorch's `batch_first`.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                     const AttentionOptions& options = {});
  Members members() override {
    return {
        {"in_proj_weight", in_proj_weight}, {"in_proj_bias", in_proj_bias}, {"out_proj", out_proj}};
  }
  /// Self-attention.
  Value operator()(const Value& x) const;
  /// The mask is that of `scaled_dot_product_attention`: true where a query may look.
  Value attend(const Value& query, const Value& key, const Value& value,
               const Value& attn_mask = {}) const;

  Parameter in_proj_weight;
  Parameter in_proj_bias;
  Linear out_proj;

 private:
  Value attend_projected(const std::vector<Value>& projected, const Value& attn_mask) const;

  std::int64_t heads_;
  bool is_causal_;
};

/// Modules and plain functions, applied in turn. Its members are named by their positions.
class Sequential : public Module {
 public:
  Sequential() = default;
  template <typename... Layers>
    requires(sizeof...(Layers) != 1 || !(std::derived_from<Layers, Sequential> && ...))
  explicit(sizeof...(Layers) == 1) Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <typename Layer>
  void append(Layer layer) {
    ++*appended_;
    const auto held = std::make_shared<Layer>(std::move(layer));
    layers_.emplace_back([held](const Value& x) -> Value { return (*held)(x); });
    if constexpr (std::derived_from<Layer, Module>) modules_.emplace_back(layers_.size() - 1, held);
  }

  /// Throws unless that position holds such a module.
  template <std::derived_from<Module> Layer>
  Layer& at(std::size_t position) const {
    for (const auto& [place, module] : modules_) {
      if (auto* layer = dynamic_cast<Layer*>(module.get()); layer != nullptr && place == position)
        return *layer;
    }
    throw Error("Sequential: position " + std::to_string(position) +
                " holds no module of that type");
  }

  Members members() override;
  Value operator()(const Value& x) const;

 private:
  std::vector<std::function<Value(const Value&)>> layers_;
  std::vector<std::pair<std::size_t, std::shared_ptr<Module>>> modules_;
  /// Traces watch it.
  std::shared_ptr<std::size_t> appended_ = std::make_shared<std::size_t>(0);
};

}  // namespace fusewright::nn
