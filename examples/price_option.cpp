// Prices an Asian call by simulation, with its sensitivities to the spot price, the volatility and
// the interest rate. One kernel draws the paths, and walks them back for the gradient.

#include <fusewright/fusewright.h>

#include <cmath>
#include <iostream>
#include <numbers>

namespace fw = fusewright;
using fw::Value;

namespace {

constexpr int days = 252;
constexpr int paths = 20'000;
constexpr double strike = 100;

/// After a year, the option pays what the geometric mean of the daily prices exceeds the strike by.
Value simulated_price(const Value& market) {
  const Value volatility = market[1];
  const Value rate = market[2];
  const auto one_day = [&](const Value& /*day*/, const std::pair<Value, Value>& state) {
    const auto& [log_price, total] = state;
    const Value next = log_price + (rate - square(volatility) / 2) / days +
                       volatility * fw::randn({paths}, fw::f64) / std::sqrt(days);
    return std::pair{next, total + next};
  };
  const Value start = fw::broadcast_to(log(market[0]), {paths});
  const Value total = fw::fori_loop(0, days, one_day, std::pair{start, Value(0)}).second;
  return exp(-rate) * mean(maximum(exp(total / days) - strike, 0));
}

/// The logarithm of that mean is normal, so this option also has a formula to check against.
Value exact_price(const Value& market) {
  const Value variance = square(market[1]) * ((days + 1.0) * (2 * days + 1) / (6 * days * days));
  const Value centre =
      log(market[0]) + (market[2] - square(market[1]) / 2) * ((days + 1.0) / (2 * days));
  const Value lead = (centre - std::log(strike)) / sqrt(variance);
  const auto below = [](const Value& x) { return (1 + erf(x / std::numbers::sqrt2)) / 2; };
  return exp(-market[2]) *
         (exp(centre + variance / 2) * below(lead + sqrt(variance)) - strike * below(lead));
}

}  // namespace

int main() {
  const auto market = fw::Tensor::from<double>({100, 0.2, 0.05}, {3});
  const auto simulate = fw::jit(fw::value_and_grad(simulated_price));
  const auto [price, slopes] = simulate(market);
  const auto [exact, exact_slopes] = fw::jit(fw::value_and_grad(exact_price))(market);
  std::cout << "simulated: price " << price << ", delta, vega and rho " << slopes
            << "\nformula:   price " << exact << ", delta, vega and rho " << exact_slopes << '\n';

  const auto is_close = [](double a, double b) { return std::abs(a / b - 1) < 0.05; };
  const bool agrees =
      is_close(price.item<double>(), exact.item<double>()) &&
      std::ranges::equal(slopes.to_vector<double>(), exact_slopes.to_vector<double>(), is_close);
  return agrees ? 0 : 1;
}
