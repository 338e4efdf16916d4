// How exported code finds out whether the processor can run it.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "codegen/cpu/machine.h"
#include "codegen/cpu/objects/archive.h"

namespace fusewright::detail::cpu {
namespace {

/// A word in which the processor, or Linux, lists instruction sets.
struct FeatureWord {
  /// For `cpuid`, or for `getauxval` on AArch64.
  int leaf;
  int subleaf;
  const char* holder;
  /// LLVM's names for those that it may use in kernels, and their bits.
  std::vector<std::pair<std::string_view, int>> features;
};

// clang-format off
std::vector<FeatureWord> feature_words(const Cpu& cpu) {
  constexpr int hwcap = 16;
  constexpr int hwcap2 = 26;
  if (!cpu.is_x86) return {
      {hwcap, 0, "", {{"aes", 3}, {"lse", 8}, {"fullfp16", 10}, {"rdm", 12}, {"complxnum", 14}, {"rcpc", 15},
                      {"sha3", 17}, {"dotprod", 20}, {"sve", 22}, {"fp16fml", 23}}},
      {hwcap2, 0, "", {{"sve2", 1}, {"fptoint", 8}, {"i8mm", 13}, {"bf16", 14}, {"cssc", 34}, {"mops", 43}}}};
  return {
      {1, 0, "ecx", {{"sse3", 0}, {"ssse3", 9}, {"fma", 12}, {"sse4.1", 19}, {"sse4.2", 20}, {"movbe", 22},
                     {"popcnt", 23}, {"avx", 27}, {"avx", 28}, {"f16c", 29}}},
      {7, 0, "ebx", {{"bmi", 3}, {"avx2", 5}, {"bmi2", 8}, {"avx512f", 16}, {"avx512dq", 17}, {"avx512ifma", 21},
                     {"avx512cd", 28}, {"avx512bw", 30}, {"avx512vl", 31}}},
      {7, 0, "ecx", {{"avx512vbmi", 1}, {"avx512vbmi2", 6}, {"gfni", 8}, {"avx512vnni", 11},
                     {"avx512bitalg", 12}, {"avx512vpopcntdq", 14}}},
      {7, 0, "edx", {{"avx512fp16", 23}}},
      {7, 1, "eax", {{"avxvnni", 4}, {"avx512bf16", 5}, {"avxifma", 23}}},
      {7, 1, "edx", {{"avxvnniint8", 4}, {"avxneconvert", 5}}},
      {static_cast<int>(0x80000001), 0, "ecx", {{"lzcnt", 5}, {"sse4a", 6}, {"xop", 11}, {"fma4", 16}, {"tbm", 21}}}};
}
// clang-format on

}  // namespace

host::Word lacks_instructions(host::Script& script, const Cpu& cpu) {
  const auto uses = [&](std::string_view feature) { return may_use(cpu, feature); };
  const auto cpuid = [](int leaf, int subleaf, const char* holder) {
    return host::call(fmt::format("asm mov $${}, %ecx; cpuid; mov %{}, %eax", subleaf, holder),
                      {leaf});
  };
  const host::Word memo = host::global(memo_name);
  script.define("check_processor.", 0, [&](const host::Words& /*none*/) {
    for (const auto& [leaf, subleaf, holder, features] : feature_words(cpu)) {
      std::int64_t needed = 0;
      for (const auto& [feature, position] : features)
        needed |= static_cast<std::int64_t>(uses(feature)) << position;
      if (needed == 0) continue;
      if (cpu.is_x86 && leaf > 1) script.leave_if(cpuid(0, 0, "eax") < leaf, 1);
      const host::Word listed =
          cpu.is_x86 ? cpuid(leaf, subleaf, holder) : host::call("getauxval", {leaf});
      script.leave_if((listed & needed) != needed, 1);
    }
    // The system must save the wide registers too.
    if (cpu.is_x86 && uses("avx")) {
      const int saved = uses("avx512f") ? 0xe6 : 0x6;
      script.leave_if((host::call("asm xor %ecx, %ecx; xgetbv", {0}) & saved) != saved, 1);
    }
    script.store(memo, 1);
  });
  // Asking takes microseconds in a virtual machine, so a good answer is remembered.
  const host::Word lacks = script.variable("lacks", 0);
  script.when(load64(memo) == 0, [&] { script.set(lacks, host::call("check_processor.", {})); });
  return lacks;
}

}  // namespace fusewright::detail::cpu
