// The oscillator of peers/loops.py, as a programmer would write it by hand.

#include <array>
#include <cstdint>

extern "C" double oscillator_end(const double* p, std::int64_t steps) {
  constexpr double dt = 1e-3;
  using State = std::array<double, 2>;
  const auto field = [&](const State& y) {
    return State{y[1], -p[0] * y[1] - p[1] * y[0] - p[2] * y[0] * y[0] * y[0]};
  };
  State y{p[3], p[4]};
  const auto ahead = [&](const State& k, double h) {
    return State{y[0] + h * k[0], y[1] + h * k[1]};
  };
  for (std::int64_t step = 0; step < steps; ++step) {
    const State k1 = field(y);
    const State k2 = field(ahead(k1, dt / 2));
    const State k3 = field(ahead(k2, dt / 2));
    const State k4 = field(ahead(k3, dt));
    y = ahead({k1[0] + 2 * k2[0] + 2 * k3[0] + k4[0], k1[1] + 2 * k2[1] + 2 * k3[1] + k4[1]},
              dt / 6);
  }
  return y[0];
}
