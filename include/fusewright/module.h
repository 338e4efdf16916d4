#pragma once

#include <fusewright/variable.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fusewright {

namespace nn {

/// State that is trained.
struct Parameter : Variable {
  using Variable::Variable;
};

/// State that is not trained, such as a running mean.
struct Buffer : Variable {
  using Variable::Variable;
};

/// Inside a trace it converts to values, so that `gradients(loss, net.parameters())` works.
struct Parameters : std::vector<Parameter> {
  using std::vector<Parameter>::vector;
  operator std::vector<Value>() const { return {begin(), end()}; }
};

}  // namespace nn

class Module;

/// A named part of a module. One that is not defined is skipped.
struct Member {
  /// A plain `Variable`, such as a learning rate, is a setting: `to(dtype)` leaves it alone.
  enum class Kind : std::uint8_t { module, parameter, buffer, setting };

  Member(std::string key, Module& part) : name(std::move(key)), kind(Kind::module), module(&part) {}
  Member(std::string key, nn::Parameter part)
      : name(std::move(key)), kind(Kind::parameter), variable(std::move(part)) {}
  Member(std::string key, nn::Buffer part)
      : name(std::move(key)), kind(Kind::buffer), variable(std::move(part)) {}
  Member(std::string key, Variable part)
      : name(std::move(key)), kind(Kind::setting), variable(std::move(part)) {}

  std::string name;
  Kind kind;
  Module* module = nullptr;
  Variable variable;
};

using Members = std::vector<Member>;

/// A model, or a part of one. A copy shares its state and its mode.
class Module {
 public:
  virtual ~Module() = default;

  /// The one list that everything below walks.
  virtual Members members() = 0;

  /// Every variable at any depth, under names such as "fc1.weight". A tied one has several.
  Members state();
  /// Each one once.
  nn::Parameters parameters();

  /// Tied variables stay tied, and if a conversion fails nothing has changed.
  void to(Device device);
  /// Converts the floating-point parameters and buffers.
  void to(DType dtype);

  void train(bool training = true);
  void eval() { train(false); }
  /// A function that asks while it is traced is compiled for each answer.
  bool is_training() const;

 protected:
  /// Called on every module before any changes its mode. It may throw to refuse.
  virtual void check_mode(bool /*training*/) const {}
  /// Called on every module once `to(dtype)` has succeeded.
  virtual void converted_to(DType /*dtype*/) {}

 private:
  std::shared_ptr<bool> training_ = std::make_shared<bool>(true);
};

}  // namespace fusewright
