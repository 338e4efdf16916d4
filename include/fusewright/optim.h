#pragma once

// Optimisers, with PyTorch's formulas and names.

#include <fusewright/module.h>

#include <string>
#include <vector>

namespace fusewright::nn {

/// Its state follows the parameters to their device. It has their dtype, but is at least f32.
class Optimizer : public Module {
 public:
  /// Inside a trace: assigns each parameter its next value, given its gradient.
  void update(const std::vector<Value>& gradients) const;

  double lr() const;
  /// Compiles nothing.
  void set_lr(double lr);

  Members members() override;

 protected:
  /// Each parameter gets an array of zeros for each name in `slots`.
  Optimizer(Parameters parameters, double lr, std::vector<std::string> slots, bool counts_steps);

  /// `lr` and `step`, which counts from 1, are f64 scalars. `slots` are to be assigned.
  virtual Value next_value(const Value& parameter, const Value& gradient,
                           const std::vector<Variable>& slots, const Value& lr,
                           const Value& step) const = 0;

 private:
  void follow_parameters() const;

  Parameters parameters_;
  std::vector<std::string> slot_names_;
  std::vector<std::vector<Variable>> slots_;
  Variable lr_;
  Variable step_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD : public Optimizer {
 public:
  explicit SGD(const Parameters& parameters, const SGDOptions& options = {});

 protected:
  Value next_value(const Value& parameter, const Value& gradient,
                   const std::vector<Variable>& slots, const Value& lr,
                   const Value& step) const override;

 private:
  SGDOptions options_;
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
};

class Adam : public Optimizer {
 public:
  explicit Adam(const Parameters& parameters, const AdamOptions& options = {});

 protected:
  Value next_value(const Value& parameter, const Value& gradient,
                   const std::vector<Variable>& slots, const Value& lr,
                   const Value& step) const override;

 private:
  AdamOptions options_;
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

/// Decays the weights themselves, and leaves the gradients alone.
class AdamW : public Adam {
 public:
  explicit AdamW(const Parameters& parameters, const AdamWOptions& options = {});

 protected:
  Value next_value(const Value& parameter, const Value& gradient,
                   const std::vector<Variable>& slots, const Value& lr,
                   const Value& step) const override;

 private:
  double weight_decay_;
};

}  // namespace fusewright::nn
