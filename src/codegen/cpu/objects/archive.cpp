// Turns a script into LLVM IR, and packs it with its kernels and its constants.

#include "codegen/cpu/objects/archive.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/Object/ArchiveWriter.h>

#include "codegen/cpu/library.h"
#include "codegen/cpu/objects/translation.h"
#include "process/fail.h"

namespace fusewright::detail::cpu {
namespace {

using host::Statement;
using host::Word;

class RoutineEmitter {
 public:
  RoutineEmitter(llvm::Module& module, const host::Routine& routine, const Cpu& cpu)
      : module_(module), ir_(module.getContext()) {
    function_ = llvm::Function::Create(
        type_for(routine.parameters.size()),
        routine.is_public ? llvm::Function::ExternalLinkage : llvm::Function::InternalLinkage,
        routine.name, module);
    function_->addFnAttr("target-cpu", cpu.is_x86 ? "x86-64" : "generic");
    function_->addFnAttr("target-features", "");
    function_->addFnAttr("frame-pointer", "all");
    ir_.SetInsertPoint(block());
    lists_ = slot(0);
    for (unsigned i = 0; const Word& parameter : routine.parameters)
      ir_.CreateStore(function_->getArg(i++), variables_[parameter.name] = slot(1));
    emit(routine.body);
    ir_.CreateRet(ir_.getInt64(0));
    lists_->setOperand(0, ir_.getInt64(most_listed_));
  }

 private:
  llvm::FunctionType* type_for(std::size_t parameter_count) {
    llvm::Type* word = ir_.getInt64Ty();
    return llvm::FunctionType::get(word, std::vector(parameter_count, word), false);
  }
  llvm::BasicBlock* block() { return llvm::BasicBlock::Create(ir_.getContext(), "", function_); }
  llvm::AllocaInst* slot(std::int64_t words) {
    llvm::BasicBlock& entry = function_->getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin())
        .CreateAlloca(ir_.getInt64Ty(), ir_.getInt64(words));
  }
  llvm::Value* as_word(llvm::Value* address) {
    return ir_.CreatePtrToInt(address, ir_.getInt64Ty());
  }
  llvm::Value* as_address(llvm::Value* word) { return ir_.CreateIntToPtr(word, ir_.getPtrTy()); }

  void emit(const std::vector<Statement>& statements) {
    using enum Statement::Kind;
    for (const Statement& one : statements) {
      listed_ = 0;
      if (one.kind == when || one.kind == repeat) {
        emit_branch(one);
        continue;
      }
      llvm::Value* value = one.kind == array ? as_word(slot(one.value.value)) : emit(one.value);
      if (one.kind == declare || one.kind == array) variables_[one.target.name] = slot(1);
      if (one.kind == leave) {
        ir_.CreateRet(value);
        ir_.SetInsertPoint(block());
      } else if (one.kind != run) {
        ir_.CreateStore(value, one.kind == store ? as_address(emit(one.target))
                                                 : variables_.at(one.target.name));
      }
    }
  }

  void emit_branch(const Statement& one) {
    llvm::BasicBlock* head = block();
    llvm::BasicBlock* inside = block();
    llvm::BasicBlock* after = block();
    ir_.CreateBr(head);
    ir_.SetInsertPoint(head);
    ir_.CreateCondBr(ir_.CreateIsNotNull(emit(one.value)), inside, after);
    ir_.SetInsertPoint(inside);
    emit(one.body);
    ir_.CreateBr(one.kind == Statement::Kind::repeat ? head : after);
    ir_.SetInsertPoint(after);
  }

  llvm::Value* emit(const Word& x) {
    using enum Word::Form;
    if (x.form == number) return ir_.getInt64(x.value);
    if (x.form == variable) return ir_.CreateLoad(ir_.getInt64Ty(), variables_.at(x.name));
    if (x.form == global) return as_word(module_.getNamedValue(x.name));
    if (x.form == text) return as_word(ir_.CreateGlobalString(x.name));
    const std::vector operands = mapped(x.operands, [&](const Word& part) { return emit(part); });
    if (x.form == operation) return emit_operation(x.name, operands);
    if (x.form == call) return emit_call(x.name, operands);
    const auto next_item = [&] {
      return ir_.CreateConstGEP1_64(ir_.getInt64Ty(), lists_, listed_);
    };
    llvm::Value* first = next_item();
    for (llvm::Value* item : operands) {
      ir_.CreateStore(item, next_item());
      most_listed_ = std::max(most_listed_, ++listed_);
    }
    return as_word(first);
  }

  llvm::Value* emit_operation(const std::string& name, const std::vector<llvm::Value*>& operands) {
    using I = llvm::Instruction;
    using P = llvm::CmpInst;
    const std::map<std::string_view, I::BinaryOps> arithmetic{
        {"+", I::Add},  {"-", I::Sub}, {"*", I::Mul}, {"/", I::SDiv},
        {"%", I::SRem}, {"&", I::And}, {"|", I::Or},  {"^", I::Xor}};
    const std::map<std::string_view, P::Predicate> comparisons{
        {"<", P::ICMP_SLT}, {"<=", P::ICMP_SLE}, {"==", P::ICMP_EQ}, {"!=", P::ICMP_NE}};
    llvm::Value* a = operands.front();
    llvm::Value* b = operands.back();
    if (arithmetic.contains(name)) return ir_.CreateBinOp(arithmetic.at(name), a, b);
    if (comparisons.contains(name))
      return ir_.CreateZExt(ir_.CreateICmp(comparisons.at(name), a, b), a->getType());
    if (name == "?") return ir_.CreateSelect(ir_.CreateIsNotNull(a), operands[1], b);
    if (name == "min" || name == "max")
      return ir_.CreateSelect(ir_.CreateICmp(name == "min" ? P::ICMP_SLT : P::ICMP_SGT, a, b), a,
                              b);
    return ir_.CreateSExt(ir_.CreateLoad(ir_.getIntNTy(name == "load32" ? 32 : 64), as_address(a)),
                          a->getType());
  }

  llvm::Value* emit_call(const std::string& name, llvm::ArrayRef<llvm::Value*> operands) {
    llvm::FunctionType* type = type_for(operands.size() - (name.empty() ? 1 : 0));
    if (name.empty()) return ir_.CreateCall(type, as_address(operands[0]), operands.drop_front());
    if (!name.starts_with("asm "))
      return ir_.CreateCall(module_.getOrInsertFunction(name, type), operands);
    // x86 instructions, from rax to rax.
    return ir_.CreateCall(
        llvm::InlineAsm::get(type, name.substr(4), "={rax},0,~{rbx},~{rcx},~{rdx},~{flags}", true),
        operands);
  }

  llvm::Module& module_;
  llvm::IRBuilder<> ir_;
  llvm::Function* function_ = nullptr;
  std::map<std::string, llvm::Value*> variables_;
  /// The lists of each statement in turn.
  llvm::AllocaInst* lists_ = nullptr;
  std::int64_t listed_ = 0;
  std::int64_t most_listed_ = 1;
};

/// Kernels call these in the library. Here, any fault gives one status, and nothing stops a call.
void define_hooks(llvm::Module& module) {
  for (const std::string name : {fault_reporter, stop_checker}) {
    llvm::Function* hook = module.getFunction(name);
    if (hook == nullptr) continue;
    hook->setName(name + ".");
    llvm::IRBuilder<> ir(llvm::BasicBlock::Create(module.getContext(), "", hook));
    if (name == stop_checker) {
      ir.CreateRet(ir.getInt64(0));
      continue;
    }
    ir.CreateStore(ir.getInt64(1), hook->getArg(0))->setAtomic(llvm::AtomicOrdering::Monotonic);
    ir.CreateRetVoid();
  }
}

void define_data(llvm::Module& module, const char* name, llvm::Constant* contents,
                 bool is_constant) {
  auto* data =
      llvm::cast<llvm::GlobalVariable>(module.getOrInsertGlobal(name, contents->getType()));
  data->setLinkage(llvm::GlobalValue::InternalLinkage);
  data->setInitializer(contents);
  data->setConstant(is_constant);
  data->setAlignment(llvm::Align(64));
}

std::string archived_kernel(std::size_t position) { return fmt::format("kernel.{}", position); }

}  // namespace

std::string archived_phase(std::size_t kernel, std::size_t phase) {
  return phase_name(archived_kernel(kernel), phase);
}

std::string make_archive(const std::string& name, const host::Script& script,
                         const std::vector<const Kernel*>& kernels, std::string_view constants,
                         const Cpu& cpu) {
  // Code reaches data by offsets of 32 bits.
  constexpr std::size_t most_mib = 1920;
  if (constants.size() > most_mib << 20)
    fail("export: the weights take {} MiB, and a library can hold {}", constants.size() >> 20,
         most_mib);
  Translation translation(name, cpu);
  llvm::Module& module = translation.module();
  for (std::size_t i = 0; i < kernels.size(); ++i) translation.add(*kernels[i], archived_kernel(i));
  define_hooks(module);
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) function.setLinkage(llvm::Function::InternalLinkage);
  }
  llvm::LLVMContext& context = module.getContext();
  define_data(module, constants_name, llvm::ConstantDataArray::getString(context, constants, false),
              true);
  define_data(module, memo_name, llvm::ConstantInt::get(llvm::Type::getInt64Ty(context), 0), false);
  for (const host::Routine& routine : script.routines())
    const RoutineEmitter emitter(module, routine, cpu);

  const std::string object = translation.generate(object_file);
  const std::string member_name = name + ".o";
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(object, member_name));
  auto archive = llvm::writeArchiveToBuffer(member, FUSEWRIGHT_WITH_SYMBOL_TABLE,
                                            llvm::object::Archive::K_GNU, true, false);
  if (!archive) internal_error(llvm::toString(archive.takeError()));
  return (*archive)->getBuffer().str();
}

}  // namespace fusewright::detail::cpu
