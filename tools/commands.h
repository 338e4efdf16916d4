#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace fusewright::tools {

struct Flags {
  std::string graph;
  std::string expression;
  std::vector<std::string> inputs;
  std::vector<std::string> dims;
  std::vector<std::string> gradients;
  std::string device = "auto";
  int threads = 0;
  bool no_fuse = false;
  bool stop_at_nan = false;
  bool tf32 = false;
  std::string default_float = "f32";
  bool cuda_graph = false;
  bool json = false;
  bool random = false;
  std::string out;
  std::string emit = "cuda";
  std::string arch;
  std::string name;
  std::string cpu;
  std::string target;
};

/// Flags that make no sense, whatever the graph. The exit status is 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Each returns the exit status.
int run_command(const Flags& flags);
int dump_command(const Flags& flags);
int explain_command(const Flags& flags);
int bench_command(const Flags& flags);
int check_command(const Flags& flags);
int export_command(const Flags& flags);
int info_command(const Flags& flags);

}  // namespace fusewright::tools
