#include "codegen/cpu/builder.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/MDBuilder.h>

#include "codegen/cpu/builder_state.h"
#include "graph/scalar.h"
#include "process/fail.h"

namespace fusewright::detail::cpu {
namespace {

/// Applies `make` to each part of the widest of `operands`.
template <typename Make>
Vec each_part(DType dtype, std::initializer_list<const Vec*> operands, Make make) {
  Vec result{(*operands.begin())->builder, dtype};
  for (const Vec* operand : operands) result.count = std::max(result.count, operand->count);
  for (int part = 0; part < result.count; ++part) result.parts[part] = make(part);
  return result;
}

bool is_signed(DType dtype) { return dtype != bool_ && dtype != u8; }

llvm::CmpInst::Predicate predicate(Op op, DType dtype) {
  using P = llvm::CmpInst;
  constexpr std::array real{P::FCMP_OEQ, P::FCMP_UNE, P::FCMP_OLT,
                            P::FCMP_OLE, P::FCMP_OGT, P::FCMP_OGE};
  constexpr std::array with_sign{P::ICMP_EQ,  P::ICMP_NE,  P::ICMP_SLT,
                                 P::ICMP_SLE, P::ICMP_SGT, P::ICMP_SGE};
  constexpr std::array without_sign{P::ICMP_EQ,  P::ICMP_NE,  P::ICMP_ULT,
                                    P::ICMP_ULE, P::ICMP_UGT, P::ICMP_UGE};
  const int position = static_cast<int>(op) - static_cast<int>(Op::eq);
  if (is_floating(dtype)) return real[position];
  return is_signed(dtype) ? with_sign[position] : without_sign[position];
}

llvm::Instruction::BinaryOps opcode(Op op, DType dtype) {
  using I = llvm::Instruction;
  const bool real = is_floating(dtype);
  const I::BinaryOps quotient = is_signed(dtype) ? I::SDiv : I::UDiv;
  // clang-format off
  switch (op) {
    case Op::add: return real ? I::FAdd : I::Add;
    case Op::sub: return real ? I::FSub : I::Sub;
    case Op::mul: return real ? I::FMul : I::Mul;
    case Op::div: return real ? I::FDiv : quotient;
    case Op::fmod: return is_signed(dtype) ? I::SRem : I::URem;
    case Op::bit_and: return I::And;
    case Op::bit_or: return I::Or;
    case Op::bit_xor: return I::Xor;
    default: internal_error("not a binary instruction");
  }
}

llvm::Intrinsic::ID intrinsic(Op op) {
  switch (op) {
    case Op::abs: return llvm::Intrinsic::fabs;
    case Op::floor: return llvm::Intrinsic::floor;
    case Op::ceil: return llvm::Intrinsic::ceil;
    case Op::round: return llvm::Intrinsic::nearbyint;
    case Op::trunc: return llvm::Intrinsic::trunc;
    case Op::sqrt: return llvm::Intrinsic::sqrt;
    default: internal_error("not a unary instruction");
  }
  // clang-format on
}

}  // namespace

Builder::Builder(llvm::Module& module, const Cpu& cpu) : cpu_(cpu), state_(new State{module}) {}

Builder::~Builder() = default;

int Builder::lanes() const { return state_->lanes; }

int Builder::register_bits(DType dtype) const {
  return std::min(cpu_.vector_bits, 8 * static_cast<int>(size_of(dtype)) * lanes());
}

void Builder::define(const std::string& name, int lanes,
                     const std::function<void(const Vec&, const Vec&)>& body) {
  auto& ir = state_->ir;
  state_->lanes = lanes;
  auto* type = llvm::FunctionType::get(
      ir.getVoidTy(), {ir.getPtrTy(), ir.getPtrTy(), ir.getInt64Ty(), ir.getInt64Ty()}, false);
  llvm::Function* function = state_->function =
      llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, state_->module);
  function->setDoesNotThrow();
  // Without these, LLVM splits 512-bit vectors for processors that once slowed down on them.
  function->addFnAttr("min-legal-vector-width", std::to_string(cpu_.vector_bits));
  function->addFnAttr("prefer-vector-width", std::to_string(cpu_.vector_bits));
  // Only with a frame pointer does LLVM align the vectors that it spills. One that straddled two
  // pages would make its loop several times as slow.
  function->addFnAttr("frame-pointer", "all");
  constexpr std::array argument_names{"buffers", "sizes", "begin", "end"};
  for (llvm::Argument& argument : function->args())
    argument.setName(argument_names[argument.getArgNo()]);
  ir.SetInsertPoint(state_->block("entry"));
  state_->spare = cpu_.vector_bits < 512 ? state_->stack_slot(ir.getInt64Ty()) : nullptr;
  body({this, i64, 1, {function->getArg(2)}}, {this, i64, 1, {function->getArg(3)}});
  ir.CreateRetVoid();
}

llvm::Value* Builder::buffer_argument(int position, const std::string& name) {
  auto& ir = state_->ir;
  return ir.CreateLoad(ir.getPtrTy(),
                       ir.CreateConstGEP1_64(ir.getPtrTy(), state_->function->getArg(0), position),
                       name);
}

Vec Builder::size_argument(int position) {
  auto& ir = state_->ir;
  return {this,
          i64,
          1,
          {ir.CreateLoad(
              ir.getInt64Ty(),
              ir.CreateConstGEP1_64(ir.getInt64Ty(), state_->function->getArg(1), position))}};
}

Vec Builder::index(std::int64_t value) { return {this, i64, 1, {state_->ir.getInt64(value)}}; }

Vec Builder::constant(Scalar value, DType dtype) {
  llvm::Type* type = state_->vector(state_->element(dtype));
  return {this,
          dtype,
          1,
          {type->isFPOrFPVectorTy() ? llvm::ConstantFP::get(type, value.real())
                                    : llvm::ConstantInt::get(type, to_bits(value, dtype))}};
}

Vec Builder::like(const Vec& model, double value) {
  if (!model[0]->getType()->isVectorTy()) return index(static_cast<std::int64_t>(value));
  return constant(is_floating(model.dtype) ? scalar_of(value, model.dtype)
                                           : Scalar{static_cast<std::int64_t>(value)},
                  model.dtype);
}

Vec Builder::splat(const Vec& scalar) {
  return {this, scalar.dtype, 1, {state_->ir.CreateVectorSplat(lanes(), scalar[0])}};
}

Vec Builder::first_lane(const Vec& x) {
  return {this, x.dtype, 1, {state_->ir.CreateExtractElement(x[0], std::uint64_t{0})}};
}

Vec Builder::lane_numbers(DType dtype) {
  llvm::SmallVector<llvm::Constant*> numbers;
  for (int lane = 0; lane < lanes(); ++lane)
    numbers.push_back(llvm::ConstantInt::get(state_->element(dtype), lane));
  return {this, dtype, 1, {llvm::ConstantVector::get(numbers)}};
}

std::optional<Vec> Builder::mask_for(const Vec& count) {
  const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count[0]);
  if (known != nullptr && known->getSExtValue() >= lanes()) return std::nullopt;
  return lane_numbers(i32) < splat(convert(at_most(count, lanes()), i32));
}

Vec Builder::binary(Op op, const Vec& a, const Vec& b) {
  auto& ir = state_->ir;
  return each_part(is_comparison(op) ? bool_ : a.dtype, {&a, &b}, [&](int i) -> llvm::Value* {
    if (is_comparison(op)) return ir.CreateCmp(predicate(op, a.dtype), a[i], b[i]);
    if (op == Op::copysign) return ir.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, a[i], b[i]);
    return ir.CreateBinOp(opcode(op, a.dtype), a[i], b[i]);
  });
}

Vec Builder::unary(Op op, const Vec& x) {
  auto& ir = state_->ir;
  return each_part(x.dtype, {&x}, [&](int i) -> llvm::Value* {
    if (op == Op::bit_not) return ir.CreateNot(x[i]);
    if (op == Op::neg) return is_floating(x.dtype) ? ir.CreateFNeg(x[i]) : ir.CreateNeg(x[i]);
    return ir.CreateUnaryIntrinsic(intrinsic(op), x[i]);
  });
}

Vec Builder::select(const Vec& condition, const Vec& a, const Vec& b) {
  return each_part(a.dtype, {&condition, &a, &b},
                   [&](int i) { return state_->ir.CreateSelect(condition[i], a[i], b[i]); });
}

Vec Builder::fused_multiply_add(const Vec& a, const Vec& b, const Vec& c) {
  return each_part(a.dtype, {&a, &b, &c}, [&](int i) {
    return state_->ir.CreateIntrinsic(llvm::Intrinsic::fma, {a[i]->getType()}, {a[i], b[i], c[i]});
  });
}

Vec Builder::shift(const Vec& x, int left, bool logical) {
  auto& ir = state_->ir;
  return each_part(x.dtype, {&x}, [&](int i) {
    if (left >= 0) return ir.CreateShl(x[i], left);
    return logical ? ir.CreateLShr(x[i], -left) : ir.CreateAShr(x[i], -left);
  });
}

Vec Builder::convert(const Vec& x, DType dtype) {
  auto& ir = state_->ir;
  return each_part(dtype, {&x}, [&](int i) {
    llvm::Type* type = state_->retyped(x[i], dtype);
    llvm::Type* half = type->getWithNewType(ir.getHalfTy());
    if (dtype == f16) return ir.CreateBitCast(ir.CreateFPTrunc(x[i], half), type);
    if (x.dtype == f16) return ir.CreateFPExt(ir.CreateBitCast(x[i], half), type);
    return ir.CreateCast(
        llvm::CastInst::getCastOpcode(x[i], is_signed(x.dtype), type, is_signed(dtype)), x[i],
        type);
  });
}

Vec Builder::reinterpret(const Vec& x, DType dtype) {
  return each_part(dtype, {&x}, [&](int i) {
    return state_->ir.CreateBitCast(x[i], state_->retyped(x[i], dtype));
  });
}

Vec Builder::scale(const Vec& x, const Vec& n) {
  auto& ir = state_->ir;
  llvm::Type* type = x[0]->getType();
  const auto instruction =
      state_->module.getOrInsertFunction("llvm.x86.avx512.mask.scalef.ps.512", type, type, type,
                                         type, ir.getInt16Ty(), ir.getInt32Ty());
  constexpr int current_rounding = 4;
  return each_part(f32, {&x, &n}, [&](int i) {
    return ir.CreateCall(instruction,
                         {x[i], n[i], x[i], ir.getInt16(0xffff), ir.getInt32(current_rounding)});
  });
}

Vec Builder::shuffle(const Vec& a, const Vec& b, const std::function<int(int)>& source) {
  std::vector<int> sources(lanes());
  for (int lane = 0; lane < lanes(); ++lane) sources[lane] = source(lane);
  return each_part(a.dtype, {&a, &b},
                   [&](int i) { return state_->ir.CreateShuffleVector(a[i], b[i], sources); });
}

Vec Builder::any(const Vec& mask) {
  Vec all_parts = mask.part(0);
  for (int part = 1; part < mask.count; ++part) all_parts = all_parts | mask.part(part);
  return {this, bool_, 1, {state_->ir.CreateOrReduce(all_parts[0])}};
}

Vec Builder::call(const std::string& function, const std::vector<Vec>& arguments, bool by_lane) {
  auto& ir = state_->ir;
  imports_.insert(function);
  llvm::Type* piece = ir.getDoubleTy();
  const int per_register = register_bits(f64) / 64;
  if (!by_lane) piece = llvm::FixedVectorType::get(piece, per_register);
  const auto callee = state_->module.getOrInsertFunction(
      function, llvm::FunctionType::get(piece, std::vector(arguments.size(), piece), false));
  return each_part(f64, {&arguments.front(), &arguments.back()}, [&](int part) {
    std::vector<llvm::Value*> pieces(arguments.size());
    if (by_lane) {
      const Variable result = variable(arguments.front().part(part));
      const Variable lane = variable(index(0));
      loop([&] { return get(lane) < lanes(); },
           [&] {
             llvm::Value* position = get(lane)[0];
             for (std::size_t i = 0; i < pieces.size(); ++i)
               pieces[i] = ir.CreateExtractElement(arguments[i][part], position);
             llvm::Value* computed = ir.CreateCall(callee, pieces);
             set(result,
                 {this, f64, 1, {ir.CreateInsertElement(get(result)[0], computed, position)}});
             set(lane, get(lane) + 1);
           });
      return get(result)[0];
    }
    std::vector<llvm::Value*> registers;
    for (int start = 0; start < lanes(); start += per_register) {
      for (std::size_t i = 0; i < pieces.size(); ++i) {
        pieces[i] = ir.CreateShuffleVector(arguments[i][part],
                                           llvm::createSequentialMask(start, per_register, 0));
      }
      registers.push_back(ir.CreateCall(callee, pieces));
    }
    return registers.size() == 1 ? registers.front() : llvm::concatenateVectors(ir, registers);
  });
}

void Builder::notify(const std::string& function, llvm::Value* pointer,
                     const std::vector<Vec>& arguments) {
  imports_.insert(function);
  std::vector<llvm::Value*> values{pointer};
  std::vector<llvm::Type*> types{pointer->getType()};
  for (const Vec& argument : arguments) {
    values.push_back(argument[0]);
    types.push_back(argument[0]->getType());
  }
  auto* type = llvm::FunctionType::get(state_->ir.getVoidTy(), types, false);
  state_->ir.CreateCall(state_->module.getOrInsertFunction(function, type), values);
}

Vec Builder::ask(const std::string& function) {
  imports_.insert(function);
  auto& ir = state_->ir;
  llvm::CallInst* call =
      ir.CreateCall(state_->module.getOrInsertFunction(function, ir.getInt64Ty()));
  call->addFnAttr(llvm::Attribute::Cold);
  return {this, i64, 1, {call}};
}

void Builder::leave_if(const Vec& condition) {
  auto& ir = state_->ir;
  llvm::BasicBlock* leaving = state_->block("leave");
  llvm::BasicBlock* staying = state_->block("stay");
  ir.CreateCondBr(condition[0], leaving, staying);
  ir.SetInsertPoint(leaving);
  ir.CreateRetVoid();
  ir.SetInsertPoint(staying);
}

Variable Builder::variable(const Vec& initial, int parts) {
  Variable result{initial};
  result.initial.count = std::max(parts, initial.count);
  for (int part = 0; part < result.initial.count; ++part)
    result.slots[part] = state_->stack_slot(initial[0]->getType());
  set(result, initial);
  return result;
}

Vec Builder::get(const Variable& variable) {
  const Vec& model = variable.initial;
  return each_part(model.dtype, {&model}, [&](int i) {
    return state_->ir.CreateLoad(model[0]->getType(), variable.slots[i]);
  });
}

void Builder::set(const Variable& variable, const Vec& value) {
  for (int part = 0; part < variable.initial.count; ++part)
    state_->ir.CreateStore(value[part], variable.slots[part]);
}

void Builder::when(const Vec& condition, const std::function<void()>& likely,
                   const std::function<void()>& unlikely) {
  constexpr std::uint32_t likely_weight = (1U << 20) - 1;
  auto& ir = state_->ir;
  llvm::BasicBlock* then_block = state_->block("likely");
  llvm::BasicBlock* else_block = state_->block("unlikely");
  llvm::BasicBlock* joined = state_->block("joined");
  ir.CreateCondBr(condition[0], then_block, else_block,
                  llvm::MDBuilder(ir.getContext()).createBranchWeights(likely_weight, 1));
  for (const auto& [block, body] :
       {std::pair(then_block, &likely), std::pair(else_block, &unlikely)}) {
    ir.SetInsertPoint(block);
    if (*body) (*body)();
    ir.CreateBr(joined);
  }
  ir.SetInsertPoint(joined);
}

void Builder::loop(const std::function<Vec()>& condition, const std::function<void()>& body,
                   bool is_hot) {
  auto& ir = state_->ir;
  llvm::BasicBlock* head = state_->block("loop");
  llvm::BasicBlock* inside = state_->block("body");
  llvm::BasicBlock* after = state_->block("done");
  ir.CreateBr(head);
  ir.SetInsertPoint(head);
  constexpr std::uint32_t hot_turns = 1 << 20;
  ir.CreateCondBr(
      condition()[0], inside, after,
      is_hot ? llvm::MDBuilder(ir.getContext()).createBranchWeights(hot_turns, 1) : nullptr);
  ir.SetInsertPoint(inside);
  body();
  ir.CreateBr(head);
  ir.SetInsertPoint(after);
}

void Builder::count(const Range& range, const std::function<void(const Vec&)>& body,
                    std::int64_t step, bool is_hot) {
  const Variable counter = variable(range.begin);
  loop([&] { return get(counter) < range.end; },
       [&] {
         const Vec current = get(counter);
         body(current);
         set(counter, current + step);
       },
       is_hot);
}

}  // namespace fusewright::detail::cpu
