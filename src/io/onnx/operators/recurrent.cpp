#include <fusewright/detail/loops.h>

#include <algorithm>

#include "io/onnx/operators/quantised.h"

namespace fusewright::detail::onnx {
namespace {

using Activation = std::function<Value(const Value&)>;

/// Each activation takes the next alpha and the next beta, if it has such a parameter.
class ActivationReader {
 public:
  explicit ActivationReader(const Use& use)
      : alphas_(use.get<std::vector<double>>("activation_alpha", {{}})),
        betas_(use.get<std::vector<double>>("activation_beta", {{}})) {}

  Activation read(std::string name) {
    std::ranges::transform(name, name.begin(), [](char letter) { return letter | 0x20; });
    if (name == "relu") return relu;
    if (name == "tanh") return tanh;
    if (name == "sigmoid") return sigmoid;
    if (name == "softsign") return softsign;
    if (name == "softplus") return softplus;
    const bool is_hard = name == "hardsigmoid";
    const double a = next(alphas_, name == "leakyrelu" ? 0.01 : (is_hard ? 0.2 : 1));
    if (name == "leakyrelu") return [=](const Value& x) { return leaky_relu(x, a); };
    if (name == "elu") return [=](const Value& x) { return elu(x, a); };
    if (name == "thresholdedrelu") return [=](const Value& x) { return where(x > a, x, 0); };
    const double b = next(betas_, is_hard ? 0.5 : 0);
    if (is_hard) return [=](const Value& x) { return hardtanh(a * x + b, 0, 1); };
    if (name == "affine") return [=](const Value& x) { return a * x + b; };
    if (name == "scaledtanh") return [=](const Value& x) { return a * tanh(b * x); };
    fail("unknown activation {}", in_quotes(name));
  }

 private:
  static double next(std::vector<double>& list, double fallback) {
    if (list.empty()) return fallback;
    const double first = list.front();
    list.erase(list.begin());
    return first;
  }

  std::vector<double> alphas_;
  std::vector<double> betas_;
};

/// DynamicQuantizeLSTM's scales and zero points follow LSTM's inputs.
bool is_quantised(const Use& use) { return use.has(8); }

/// One direction of a layer.
struct Cell {
  const Use& use;
  int direction;
  Dim width;
  std::span<const Activation> activations;

  Value parameter(int input) const { return at_least_f32(select(use[input], 0, direction)); }
  Value part(const Value& x, int first, int count = 1, int axis = -1) const {
    return slice(x, axis, width * first, width * (first + count));
  }
  /// `x` times the quantised weight at `input`, which has a column for each gate's element.
  Value dynamic_product(const Value& x, int input) const {
    const Value weight = select(use[input], 0, direction);
    const auto own = [&](int other) { return spread(select(use[other], 0, direction), weight, 1); };
    const Value y = quantised_product(quantise_dynamically(x),
                                      {weight, own(6 + 2 * input), own(7 + 2 * input)});
    return use.has(3) ? y + part(parameter(3), 4 * (input - 1), 4) : y;
  }
  /// The input's share of all gates, with its bias.
  Value from_inputs(const Value& x) const {
    if (is_quantised(use)) return dynamic_product(x, 1);
    const Value weight = parameter(1);
    return linear(x, weight, use.has(3) ? slice(parameter(3), 0, 0, weight.shape()[0]) : Value());
  }
  /// The hidden state's share of some gates, with its bias.
  Value recurrence(const Value& h, int first, int count) const {
    if (is_quantised(use)) return part(dynamic_product(h, 2), first, count);
    const Value weight = parameter(2);
    return linear(
        h, part(weight, first, count, 0),
        use.has(3) ? part(slice(parameter(3), 0, weight.shape()[0], {}), first, count) : Value());
  }
  Value activate(int which, const Value& x) const {
    return activations[which](use.has("clip") ? clip(x, -use.real("clip", 0), use.real("clip", 0))
                                              : x);
  }
};

/// The hidden state, and for an LSTM the cell's.
using State = std::vector<Value>;
using Step = State (*)(const Cell&, const Value& from_input, const State&);

State rnn_step(const Cell& cell, const Value& from_input, const State& state) {
  return {cell.activate(0, from_input + cell.recurrence(state[0], 0, 1))};
}

State gru_step(const Cell& cell, const Value& from_input, const State& state) {
  const Value& h = state[0];
  const Value gates = cell.activate(0, cell.part(from_input, 0, 2) + cell.recurrence(h, 0, 2));
  const Value keep = cell.part(gates, 0);
  const Value reset = cell.part(gates, 1);
  const Value from_state = cell.use.flag("linear_before_reset") ? reset * cell.recurrence(h, 2, 1)
                                                                : cell.recurrence(reset * h, 2, 1);
  return {(1 - keep) * cell.activate(1, cell.part(from_input, 2) + from_state) + keep * h};
}

State lstm_step(const Cell& cell, const Value& from_input, const State& state) {
  const Value gates = from_input + cell.recurrence(state[0], 0, 4);
  const auto gate = [&](int which, const Value& c) {
    return cell.activate(0, cell.use.has(7)
                                ? cell.part(gates, which) + cell.part(cell.parameter(7), which) * c
                                : cell.part(gates, which));
  };
  const Value input = gate(0, state[1]);
  const Value c = (cell.use.flag("input_forget") ? 1 - input : gate(2, state[1])) * state[1] +
                  input * cell.activate(1, cell.part(gates, 3));
  return {gate(1, c) * cell.activations[2](c), c};
}

/// The hidden state at each time, and then the last states.
std::vector<Value> run_direction(const Cell& cell, Step step, State state, const Value& x,
                                 bool backwards) {
  const Use& use = cell.use;
  const auto one_step = [&](const State& now, const std::vector<Value>& items) {
    StepResults results{step(cell, items.front(), now), {}};
    const Value is_running = use.has(4) ? expand_dims(use[4], 1) > items.back() : Value(true);
    for (std::size_t which = 0; which < now.size(); ++which)
      results.state[which] = where(is_running, results.state[which], now[which]);
    results.stacked = {where(is_running, results.state[0], 0)};
    return results;
  };
  auto [last, hidden] = scan_over(one_step, {std::move(state)},
                                  {{cell.from_inputs(x), iota({x.shape()[0]})}}, {}, backwards);
  last.insert(last.begin(), hidden.front());
  return last;
}

Results run_layer(const Use& use, Step step, int state_count, std::vector<std::string> defaults) {
  const std::string way = use.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = way == "bidirectional" ? 2 : 1;
  const std::size_t per_direction = defaults.size();
  defaults = use.get<std::vector<std::string>>("activations", defaults);
  if (defaults.empty()) fail("the list of activations is empty");
  ActivationReader reader(use);
  std::vector<Activation> activations;
  activations.reserve(per_direction * directions);
  for (std::size_t i = 0; i < per_direction * directions; ++i)
    activations.push_back(reader.read(defaults[i % defaults.size()]));

  const auto swapped = [&](const Value& x) { return use.flag("layout") ? swapaxes(x, 0, 1) : x; };
  const Value x = at_least_f32(swapped(use.with_axes(0, 3, 3)));
  const Dim width = use.with_axes(2, 3, 3).shape()[is_quantised(use) ? 1 : 2];
  std::vector<std::vector<Value>> by_output(1 + state_count);
  for (int direction = 0; direction < directions; ++direction) {
    State state;
    for (int input = 5; input < 5 + state_count; ++input)
      state.push_back(use.has(input) ? at_least_f32(select(swapped(use[input]), 0, direction))
                                     : full({x.shape()[1], width}, 0, x.dtype()));
    const Cell cell{use, direction, width,
                    std::span(activations).subspan(direction * per_direction)};
    const std::vector<Value> found =
        run_direction(cell, step, state, x, way == "reverse" || direction == 1);
    for (std::size_t i = 0; i < found.size(); ++i)
      by_output[i].push_back(cast(found[i], use[0].dtype()));
  }
  const Value y = stack(by_output.front(), 1);
  std::vector results{use.flag("layout") ? transpose(y, {2, 0, 1, 3}) : y};
  for (const std::vector<Value>& last : std::span(by_output).subspan(1))
    results.push_back(swapped(stack(last)));
  return results;
}

Results lstm(const Use& use) { return run_layer(use, lstm_step, 2, {"Sigmoid", "Tanh", "Tanh"}); }

}  // namespace

Operators recurrent_operators() {
  return {
      {"RNN", [](const Use& use) { return run_layer(use, rnn_step, 1, {"Tanh"}); }},
      {"GRU", [](const Use& use) { return run_layer(use, gru_step, 1, {"Sigmoid", "Tanh"}); }},
      {"LSTM", lstm},
      {"com.microsoft.DynamicQuantizeLSTM", lstm},
  };
}

}  // namespace fusewright::detail::onnx
