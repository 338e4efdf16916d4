#pragma once

#include "sim/control.h"
#include "support/engines.h"

namespace fusewright::tests {

/// Runs on the first GPU, real or simulated. Without one it skips, unless CUDA is required.
class GpuTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (Device::best() == Device::cpu()) {
      ASSERT_EQ(std::getenv("FUSEWRIGHT_REQUIRE_CUDA"), nullptr) << info().why_no_cuda;
      GTEST_SKIP() << "the CUDA tests were skipped: " << info().why_no_cuda;
    }
    test_device = gpu = Device::best();
  }
  void TearDown() override { test_device = Device::cpu(); }

  Device gpu = Device::cpu();
};

/// For what only the simulator can count or cause.
class SimulatorTest : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    if (control == nullptr) GTEST_SKIP() << "this needs the simulator";
    gpu.synchronize();
  }

  /// What `work` adds to the counters.
  simulator::Counters count(const std::function<void()>& work) const {
    gpu.synchronize();
    control->counters = {};
    work();
    gpu.synchronize();
    return control->counters;
  }

  simulator::Control* control = simulator::control();
};

}  // namespace fusewright::tests
