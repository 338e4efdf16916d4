// Trains LeNet on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from Debian's
// dataset-fashion-mnist. It writes a checkpoint as it goes, and resumes from one that is there.

#include <unistd.h>
#include <zlib.h>

#include <chrono>
#include <cstdio>
#include <map>
#include <numeric>
#include <random>

#include "lenet.h"

namespace fw = fusewright;

namespace {

constexpr std::int64_t batch_size = 64;
constexpr std::int64_t side = 28;
constexpr std::int64_t steps_between_checkpoints = 500;

/// The bytes after the header of a gzipped IDX file.
std::vector<std::uint8_t> read_idx(const std::string& path, int header_bytes, std::int64_t count) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw fw::Error(path + ": cannot open; install dataset-fashion-mnist, or pass --data");
  std::vector<std::uint8_t> bytes(count);
  if (gzseek(file.get(), header_bytes, SEEK_SET) < 0 ||
      gzread(file.get(), bytes.data(), count) != count)
    throw fw::Error(path + ": is cut off");
  return bytes;
}

struct Dataset {
  Dataset(const std::string& prefix, std::int64_t count, fw::Device device)
      : images(fw::Tensor::from(read_idx(prefix + "-images-idx3-ubyte.gz", 16, count * side * side),
                                {count, 1, side, side})
                   .to(device)),
        labels(fw::Tensor::from(read_idx(prefix + "-labels-idx1-ubyte.gz", 8, count)).to(device)) {}

  /// Inside a trace: the images at these positions, scaled, and their labels.
  std::pair<fw::Value, fw::Value> batch(const fw::Value& positions) const {
    return {take(images, positions, 0) / 127.5 - 1, take(labels, positions)};
  }

  fw::Tensor images;
  fw::Tensor labels;
};

/// The same for an epoch whenever it is asked for, so that a resumed run sees the same batches.
std::vector<std::int64_t> shuffled(std::int64_t count, std::int64_t epoch) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937_64(epoch));
  return order;
}

void show_progress(std::int64_t done, std::int64_t total, const fw::Tensor& loss) {
  constexpr int width = 40;
  if (isatty(STDERR_FILENO) == 0 && done % 250 != 0) return;
  const std::string bar(done * width / total, '#');
  std::fprintf(stderr, "[%-*s] step %ld of %ld, loss %.3f%c", width, bar.c_str(), done, total,
               loss.item<double>(), isatty(STDERR_FILENO) != 0 && done < total ? '\r' : '\n');
}

double accuracy(LeNet& net, const Dataset& test) {
  constexpr std::int64_t chunk = 250;
  net.eval();
  const auto count_right = fw::jit([&](fw::Value first) {
    const auto [images, labels] = test.batch(first + fw::arange(chunk));
    return sum(argmax(net(images), 1) == labels);
  });
  double right = 0;
  for (std::int64_t first = 0; first < test.labels.size(); first += chunk)
    right += count_right(first).item<double>();
  return right / static_cast<double>(test.labels.size());
}

std::map<std::string, std::string> read_flags(const std::vector<std::string>& words) {
  std::map<std::string, std::string> flags{{"--data", "/usr/share/datasets/fashion-mnist"},
                                           {"--checkpoint", "fashion_mnist.safetensors"},
                                           {"--device", "auto"},
                                           {"--steps", "2811"}};
  for (std::size_t i = 0; i < words.size(); i += 2) {
    if (!flags.contains(words[i]) || i + 1 == words.size())
      throw fw::Error(
          "usage: fashion_mnist [--steps N] [--checkpoint FILE] [--device DEVICE] [--data FOLDER]");
    flags[words[i]] = words[i + 1];
  }
  return flags;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto start = std::chrono::steady_clock::now();
  const auto flags = read_flags({argv + 1, argv + argc});
  const std::int64_t steps = std::stoll(flags.at("--steps"));
  const std::filesystem::path path = flags.at("--checkpoint");
  const fw::Device device = fw::Device::named(flags.at("--device"));
  const Dataset train(flags.at("--data") + "/train", 60'000, device);
  const Dataset test(flags.at("--data") + "/t10k", 10'000, device);

  fw::seed(0);
  LeNet net(0.25);
  fw::nn::Adam adam(net.parameters());
  net.to(device);
  const fw::Variable steps_done(fw::Tensor::zeros({}, fw::i64));
  const fw::Members checkpoint{{"net", net}, {"adam", adam}, {"steps_done", steps_done}};
  if (exists(path)) {
    load_state(path, checkpoint);
    std::printf("resuming from %s after %ld steps\n", path.c_str(),
                steps_done.tensor().item<std::int64_t>());
  }

  const auto train_step = fw::jit([&](fw::Value positions) {
    const auto [images, labels] = train.batch(positions);
    fw::Value loss = cross_entropy(net(images), labels);
    adam.update(gradients(loss, net.parameters()));
    return loss;
  });
  const std::int64_t steps_per_epoch = train.labels.size() / batch_size;
  std::vector<std::int64_t> order;
  for (auto step = steps_done.tensor().item<std::int64_t>(); step < steps;) {
    const std::int64_t epoch = step / steps_per_epoch;
    if (order.empty() || step % steps_per_epoch == 0) {
      order = shuffled(train.labels.size(), epoch);
      adam.set_lr(epoch < 2 ? 1e-3 : 3e-4);
    }
    const fw::Tensor loss = train_step(
        fw::Tensor::borrow(&order[step % steps_per_epoch * batch_size], {batch_size}).to(device));
    ++step;
    if (step % 10 == 0 || step == steps) show_progress(step, steps, loss);
    if (step % steps_between_checkpoints == 0 || step == steps) {
      steps_done.reset(fw::Tensor::full({}, step, fw::i64));
      save_state(path, checkpoint);
    }
  }
  const double share = accuracy(net, test);
  std::printf("test accuracy %.2f%% after %.0f seconds on %s\n", 100 * share,
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
              device.str().c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
