// Fits a camera's pose, focal length and distortion to the pixels at which it saw known points, by
// Levenberg and Marquardt's method. The model is written for one point, and has no derivatives.

#include <fusewright/fusewright.h>

#include <cmath>
#include <iostream>
#include <tuple>

namespace fw = fusewright;
using fw::Slice;
using fw::Value;

namespace {

constexpr int parameter_count = 9;

/// A camera is a rotation vector, a position, a focal length and two radial coefficients.
Value project(const Value& camera, const Value& point) {
  const Value angle = norm(camera[Slice{0, 3}]);
  const Value axis = camera[Slice{0, 3}] / angle;
  const Value x = point - camera[Slice{3, 6}];
  const Value turned =
      x * cos(angle) + cross(axis, x) * sin(angle) + axis * sum(axis * x) * (1 - cos(angle));
  const Value plane = turned[Slice{0, 2}] / turned[2];
  const Value spread = sum(plane * plane);
  return camera[6] * (1 + camera[7] * spread + camera[8] * spread * spread) * plane;
}

template <typename Array>
struct Sightings {
  Array points;
  Array pixels;
};

const auto project_all = fw::vmap(project, {fw::unmapped, 0});

Value mean_square_error(const Value& camera, const Sightings<Value>& seen) {
  return mean(square(project_all(camera, seen.points) - seen.pixels));
}

/// Tries one damped step, and keeps it if the error falls.
std::tuple<Value, Value, Value> improve(const Value& camera, const Value& damping,
                                        const Sightings<Value>& seen) {
  const Value misses = project_all(camera, seen.points) - seen.pixels;
  const Value slopes = fw::vmap(fw::jacfwd(project), {fw::unmapped, 0})(camera, seen.points);
  const Value curvature = fw::einsum("nki,nkj->ij", slopes, slopes);
  const Value damped = curvature * (1 + damping * fw::eye(parameter_count));
  const Value tried = camera - fw::linalg::solve(damped, fw::einsum("nki,nk->i", slopes, misses));
  const Value before = mean(square(misses));
  const Value after = mean_square_error(tried, seen);
  const Value is_better = after < before;
  return {where(is_better, tried, camera), where(is_better, damping / 5, damping * 5),
          sqrt(where(is_better, after, before))};
}

}  // namespace

int main() {
  const auto truth =
      fw::Tensor::from<double>({0.2, -0.1, 0.3, 0.5, -0.4, -6, 800, -0.2, 0.05}, {parameter_count});
  const Sightings<fw::Tensor> seen = fw::jit([](const Value& camera) {
    constexpr int count = 2000;
    const Value points = fw::rand({count, 3}, fw::f64) * 6 - 3;
    return Sightings<Value>{points,
                            project_all(camera, points) + 0.5 * fw::randn({count, 2}, fw::f64)};
  })(truth);

  const auto step = fw::jit(improve);
  auto camera =
      fw::Tensor::from<double>({0.01, 0.01, 0.01, 0, 0, -8, 600, 0, 0}, {parameter_count});
  auto damping = fw::Tensor::full({}, 0.1, fw::f64);
  fw::Tensor error;
  for (int turn = 0; turn < 30; ++turn)
    std::tie(camera, damping, error) = step(camera, damping, seen);
  std::cout << "true camera:   " << truth << "\nfitted camera: " << camera
            << "\nerror: " << error.item<double>() << " pixels, where the noise is 0.5\n";
  const bool has_fitted =
      std::abs(camera.to_vector<double>()[6] - 800) < 1 && error.item<double>() < 0.52;
  return has_fitted ? 0 : 1;
}
