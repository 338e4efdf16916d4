#pragma once

// All that differs between the versions of LLVM, from 15 on.

#include <llvm/ADT/StringMap.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/CodeGen.h>

#if LLVM_VERSION_MAJOR >= 16
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#else
#include <llvm/ADT/Triple.h>
#include <llvm/Support/Host.h>
#endif

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace fusewright::detail::cpu {

#if LLVM_VERSION_MAJOR >= 18
inline constexpr auto object_file = llvm::CodeGenFileType::ObjectFile;
inline constexpr auto assembly_file = llvm::CodeGenFileType::AssemblyFile;
inline constexpr auto light_optimisation = llvm::CodeGenOptLevel::Less;
#define FUSEWRIGHT_WITH_SYMBOL_TABLE llvm::SymtabWritingMode::NormalSymtab
#else
inline constexpr auto object_file = llvm::CGFT_ObjectFile;
inline constexpr auto assembly_file = llvm::CGFT_AssemblyFile;
inline constexpr auto light_optimisation = llvm::CodeGenOpt::Less;
#define FUSEWRIGHT_WITH_SYMBOL_TABLE true
#endif

/// For a function that took a triple as text before the version `since`.
template <int since>
using TripleSince = std::conditional_t<LLVM_VERSION_MAJOR >= since, llvm::Triple, std::string>;

/// What ORC takes for the address of a symbol. `Address` is its `ExecutorAddr`.
template <typename Address>
using SymbolAddress = std::conditional_t<LLVM_VERSION_MAJOR >= 17, Address, std::uint64_t>;

inline llvm::StringMap<bool> host_features() {
#if LLVM_VERSION_MAJOR >= 19
  return llvm::sys::getHostCPUFeatures();
#else
  llvm::StringMap<bool> features;
  llvm::sys::getHostCPUFeatures(features);
  return features;
#endif
}

/// LLVM prints a warning if it is asked about a feature that it does not know.
inline bool is_too_new(std::string_view feature) {
  return LLVM_VERSION_MAJOR < 16 && (feature == "cssc" || feature == "avxifma" ||
                                     feature == "avxvnniint8" || feature == "avxneconvert");
}

}  // namespace fusewright::detail::cpu
