#include "support/gpu.h"

namespace fusewright::tests {
namespace {

struct Net : Module {
  Net() { second.weight = first.weight; }
  Members members() override { return {{"first", first}, {"body", body}, {"second", second}}; }
  Value operator()(Value x) const { return second(body(first(x))); }
  nn::BatchNorm& norm() const { return body.at<nn::BatchNorm>(0); }

  nn::Linear first{6, 6};
  nn::Sequential body{nn::BatchNorm1d(6), relu, nn::Dropout(0.3)};
  nn::Linear second{6, 6, {.bias = false}};
};

struct Training {
  Training() { net.to(test_device); }

  Net net;
  nn::Adam adam{net.parameters(), {.lr = 0.02}};
  Function<Tensor(Tensor)> step = jit([this](Value x) {
    Value loss = mse_loss(net(x), x);
    adam.update(gradients(loss, net.parameters()));
    return loss;
  });
  Members checkpoint{{"net", net}, {"adam", adam}};
};

std::vector<std::string> names_in(Module& module) {
  std::vector<std::string> names;
  for (const Member& member : module.state()) names.push_back(member.name);
  return names;
}

TEST(Module, ListsItsStateUnderPyTorchsNamesAndATiedParameterOnce) {
  Net net;
  EXPECT_THAT(names_in(net), ElementsAre("first.weight", "first.bias", "body.0.weight",
                                         "body.0.bias", "body.0.running_mean", "body.0.running_var",
                                         "body.0.num_batches_tracked", "second.weight"));
  EXPECT_THAT(net.parameters(), SizeIs(4));
}

TEST(Module, MistakesInItsMembersAreErrors) {
  struct Forgetful : Net {
    Members members() override { return {{"first", first}}; }
  };
  struct Repetitive : Net {
    Members members() override { return {{"a", first}, {"a", second}}; }
  };
  EXPECT_THAT(error_of([] { trace(Forgetful(), {{"x", f32, {"N", 6}}}); }),
              HasSubstr("that its members() does not list"));
  EXPECT_THAT(error_of([] { Repetitive().parameters(); }), HasSubstr("two members are named 'a'"));
  EXPECT_THAT(error_of([] { Net().to(i32); }), HasSubstr("floating-point dtype, not i32"));
}

TEST(Module, AppendingALayerIsSeen) {
  nn::Sequential net{nn::Linear(2, 3)};
  const auto forward = jit([&](Value x) { return net(x); });
  forward(tensor({1, 2}));
  net.append(nn::Linear(3, 4));
  EXPECT_THAT(forward(tensor({1, 2})).shape(), ElementsAre(4));
}

TEST(Module, AProgramTracedInTrainingRefusesEvalAndUpdatesInFullPrecision) {
  nn::BatchNorm norm(1);
  Program program = trace(norm, {{"x", f32, {"N", 1}}});
  EXPECT_THAT(error_of([&] { program.eval(); }),
              HasSubstr("call eval() on the module before trace"));
  EXPECT_THAT(error_of([&] { program.run({filled({1, 1}, 1)}); }),
              HasSubstr("more than one value"));
  program.to(f16);
  program.run({tensor({-300, 300}, {2, 1}, f16)});
  EXPECT_THAT(norm.running_var.tensor(), has_values({18000}));
}

ON_EVERY_DEVICE(Modules);

TEST_P(Modules, ToReachesEveryDepthAndKeepsIntegersAndTies) {
  Training training;
  Net& net = training.net;
  net.to(f16);
  for (const Member& member : net.state()) {
    EXPECT_EQ(member.variable.tensor().device(), test_device) << member.name;
    EXPECT_EQ(member.variable.tensor().dtype(), member.name.ends_with("tracked") ? i64 : f16)
        << member.name;
  }
  EXPECT_EQ(net.first.weight.tensor().data(), net.second.weight.tensor().data());
  for (const Member& member : training.adam.state())
    EXPECT_EQ(member.variable.tensor().device(), test_device) << member.name;
}

TEST_P(Modules, ATrainingStepLearnsInPlace) {
  seed(0);
  Training training;
  const Tensor x = random_tensor({32, 6});
  const void* weights = training.net.first.weight.tensor().data();
  const auto first_loss = training.step(x).item<double>();
  const std::int64_t compiled = statistics().kernels_compiled;
  for (int i = 0; i < 100; ++i) training.step(x);
  EXPECT_LT(training.step(x).item<double>(), 0.8 * first_loss);
  EXPECT_EQ(training.net.first.weight.tensor().data(), weights);
  EXPECT_THAT(training.net.norm().num_batches_tracked.tensor(), has_values({102}));

  training.adam.set_lr(0);
  const Tensor before = training.net.first.weight.tensor().clone();
  training.step(x);
  EXPECT_THAT(training.net.first.weight.tensor(), is_identical_to(before));
  EXPECT_EQ(statistics().kernels_compiled, compiled);
}

TEST_P(Modules, ACompiledFunctionIsNeverStale) {
  const ScratchFolder folder;
  Training training;
  Net& net = training.net;
  const auto forward = jit([&](Value x) { return net(x); });
  const Tensor x = random_tensor({5, 6});
  Device device = test_device;
  const auto expect_fresh = [&](const char* after) {
    seed(1);
    const Tensor actual = forward(x.to(device));
    seed(1);
    EXPECT_THAT(actual, is_near(fusewright::jit([&](Value v) { return net(v); },
                                                {.reference = true})(x.to(device)),
                                1e-4, 1e-5))
        << after;
  };
  save_state(folder / "start.safetensors", net);
  expect_fresh("nothing");
  net.eval();
  expect_fresh("eval");
  training.step(x);
  expect_fresh("an update");
  load_state(folder / "start.safetensors", net);
  expect_fresh("load_state");
  net.train();
  expect_fresh("train");
  net.to(device = Device::cpu());
  expect_fresh("a move");
  net.to(f64);
  expect_fresh("a conversion");
  EXPECT_EQ(training.step(x.to(device).to(f64)).dtype(), f64);
}

TEST_P(Modules, ResumingFromACheckpointChangesNoBitDropoutIncluded) {
  const ScratchFolder folder;
  const Tensor x = random_tensor({8, 6});
  Training whole;
  whole.step(x);
  whole.adam.set_lr(0.05);
  save_state(folder / "middle.safetensors", whole.checkpoint);
  for (int i = 0; i < 2; ++i) whole.step(x);
  Training resumed;
  load_state(folder / "middle.safetensors", resumed.checkpoint);
  for (int i = 0; i < 2; ++i) resumed.step(x);
  save_state(folder / "whole.safetensors", whole.net);
  save_state(folder / "resumed.safetensors", resumed.net);
  EXPECT_EQ(contents_of(folder / "resumed.safetensors"), contents_of(folder / "whole.safetensors"));
}

TEST_P(Modules, ALoadedProgramTrainsAndUpdatesItsRunningStatistics) {
  seed(0);
  const ScratchFolder folder;
  trace(Net(), {{"x", f32, {"N", 6}}}).save(folder / "net.safetensors");
  Program program = load(folder / "net.safetensors", test_device);
  ASSERT_THAT(program.parameters(), SizeIs(4));
  EXPECT_THAT(names_in(program), ElementsAre("first.weight", "second.weight", "first.bias",
                                             "body.0.weight", "body.0.bias", "body.0.running_mean",
                                             "body.0.running_var", "body.0.num_batches_tracked"));
  const nn::SGD sgd(program.parameters(), {.lr = 0.1, .momentum = 0.5});
  const auto step = jit([&](Value x) {
    Value loss = mse_loss(program({x})[0], x);
    sgd.update(gradients(loss, program.parameters()));
    return loss;
  });
  const Tensor x = random_tensor({32, 6});
  const auto first_loss = step(x).item<double>();
  for (int i = 0; i < 30; ++i) step(x);
  EXPECT_LT(step(x).item<double>(), 0.9 * first_loss);
  program.save(folder / "trained.safetensors");
  EXPECT_THAT(load_safetensors(folder / "trained.safetensors").at("body.0.num_batches_tracked"),
              has_values({32}));
}

TEST(WarmTraining, AllocatesNoNewMemory) {
  Training training;
  const Tensor x = random_tensor({20'000, 6});
  training.step(x);
  const std::int64_t allocated = statistics().allocated_bytes;
  for (int i = 0; i < 5; ++i) training.step(x);
  EXPECT_EQ(statistics().allocated_bytes, allocated);
}

using CudaFailures = SimulatorTest;

TEST_F(CudaFailures, AMoveThatRunsOutOfMemoryLeavesTheModuleAsItWas) {
  nn::Sequential net{nn::Linear(4, 4), nn::Linear(1024, 1024), nn::Linear(4, 4)};
  const std::int64_t capacity = std::exchange(control->capacity, control->live_bytes + 100'000);
  EXPECT_THAT(error_of([&] { net.to(gpu); }), HasSubstr("out of memory"));
  control->capacity = capacity;
  for (const Member& member : net.state())
    EXPECT_EQ(member.variable.tensor().device(), Device::cpu()) << member.name;
}

}  // namespace
}  // namespace fusewright::tests
