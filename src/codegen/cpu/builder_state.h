#pragma once

// What the two source files of `Builder` share.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "codegen/cpu/builder.h"

namespace fusewright::detail::cpu {

struct Builder::State {
  llvm::Module& module;
  int lanes = 1;
  llvm::IRBuilder<> ir{module.getContext()};
  llvm::Function* function = nullptr;
  /// Before AVX-512, LLVM would branch on each lane of a masked gather or scatter. The lanes that
  /// do not exist go here instead.
  llvm::Value* spare = nullptr;

  llvm::Type* element(DType dtype) {
    if (dtype == f32) return ir.getFloatTy();
    if (dtype == f64) return ir.getDoubleTy();
    return ir.getIntNTy(dtype == bool_ ? 1 : 8 * size_of(dtype));
  }
  llvm::Type* vector(llvm::Type* type) const { return llvm::FixedVectorType::get(type, lanes); }
  llvm::Type* retyped(llvm::Value* model, DType dtype) {
    return model->getType()->getWithNewType(element(dtype));
  }
  llvm::BasicBlock* block(const char* name) {
    return llvm::BasicBlock::Create(ir.getContext(), name, function);
  }

  llvm::AllocaInst* stack_slot(llvm::Type* type) const {
    llvm::BasicBlock& entry = function->getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  }
};

}  // namespace fusewright::detail::cpu
