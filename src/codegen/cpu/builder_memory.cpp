// The loads and stores of `Builder`.

#include "codegen/cpu/builder_state.h"

namespace fusewright::detail::cpu {
namespace {

constexpr std::int64_t cache_line = 64;

DType in_memory(DType dtype) { return dtype == bool_ ? u8 : dtype; }

bool has_stride(const Place& place, std::int64_t stride) {
  const auto* known = llvm::dyn_cast<llvm::ConstantInt>(place.stride[0]);
  return !place.index && known != nullptr && known->getSExtValue() == stride;
}

/// Moves one part at a time, by the cheapest instructions that the place allows.
class Mover {
 public:
  /// Lanes that do not exist may be sent to `spare`, which holds one element.
  Mover(llvm::IRBuilder<>& ir, llvm::Type* element, const Place& place,
        llvm::Value* spare = nullptr)
      : ir_(ir),
        spare_(spare),
        builder_(*place.offset.builder),
        lanes_(builder_.lanes()),
        element_(element),
        type_(llvm::FixedVectorType::get(element, lanes_)),
        place_(place),
        backward_(has_stride(place, -1)) {}

  llvm::Value* address(int part, int lane = 0) const {
    llvm::Value* first = ir_.CreateGEP(element_, place_.base, place_.offset[0]);
    const int position = part * lanes_ + lane;
    return position == 0 ? first : ir_.CreateGEP(element_, first, (place_.stride * position)[0]);
  }

  llvm::Value* load(int part) const {
    llvm::Value* zero = llvm::Constant::getNullValue(type_);
    llvm::Value* mask = mask_of(part);
    if (are_neighbours()) {
      if (mask == nullptr)
        return in_order(
            ir_.CreateAlignedLoad(type_, lowest(part), any_alignment_, place_.loads_in_order));
      return in_order(
          ir_.CreateMaskedLoad(type_, lowest(part), any_alignment_, in_order(mask), zero));
    }
    if (mask != nullptr && spare_ != nullptr)
      return ir_.CreateSelect(
          mask, ir_.CreateMaskedGather(type_, addresses_or_spare(part), any_alignment_), zero);
    if (mask != nullptr || place_.index)
      return ir_.CreateMaskedGather(type_, addresses(part), any_alignment_, mask, zero);
    // Many processors take longer over a gather instruction.
    llvm::Value* result = llvm::PoisonValue::get(type_);
    for (int lane = 0; lane < lanes_; ++lane)
      result = ir_.CreateInsertElement(
          result, ir_.CreateAlignedLoad(element_, address(part, lane), any_alignment_), lane);
    return result;
  }

  void store(int part, llvm::Value* value) const {
    llvm::Value* mask = mask_of(part);
    if (are_neighbours() && mask == nullptr) {
      ir_.CreateAlignedStore(in_order(value), lowest(part), any_alignment_);
    } else if (are_neighbours()) {
      ir_.CreateMaskedStore(in_order(value), lowest(part), any_alignment_, in_order(mask));
    } else if (mask != nullptr && spare_ != nullptr) {
      ir_.CreateMaskedScatter(value, addresses_or_spare(part), any_alignment_);
    } else {
      ir_.CreateMaskedScatter(value, addresses(part), any_alignment_, mask);
    }
  }

 private:
  bool are_neighbours() const { return backward_ || has_stride(place_, 1); }
  llvm::Value* mask_of(int part) const { return place_.mask ? (*place_.mask)[part] : nullptr; }
  llvm::Value* lowest(int part) const { return address(part, backward_ ? lanes_ - 1 : 0); }
  llvm::Value* in_order(llvm::Value* vector) const {
    return backward_ ? ir_.CreateVectorReverse(vector) : vector;
  }

  llvm::Value* addresses(int part) const {
    const Vec steps = builder_.lane_numbers(i64) * builder_.splat(place_.stride);
    return ir_.CreateGEP(element_, address(part),
                         (place_.index ? steps + place_.index->part(part) : steps)[0]);
  }

  llvm::Value* addresses_or_spare(int part) const {
    return ir_.CreateSelect(mask_of(part), addresses(part), ir_.CreateVectorSplat(lanes_, spare_));
  }

  llvm::IRBuilder<>& ir_;
  llvm::Value* spare_;
  Builder& builder_;
  int lanes_;
  llvm::Type* element_;
  llvm::Type* type_;
  const Place& place_;
  bool backward_;
  /// Borrowed memory may lie anywhere.
  llvm::Align any_alignment_{1};
};

}  // namespace

llvm::Value* Builder::stack_array(DType dtype, std::int64_t count) {
  llvm::AllocaInst* array =
      state_->stack_slot(llvm::ArrayType::get(state_->element(in_memory(dtype)), count));
  array->setAlignment(llvm::Align(cache_line));
  return array;
}

Place Builder::rebased(Place place) {
  place.base = Mover(state_->ir, state_->element(in_memory(place.dtype)), place).address(0);
  place.offset = index(0);
  return place;
}

Vec Builder::load(const Place& place, int parts) {
  auto& ir = state_->ir;
  Vec result{this, in_memory(place.dtype)};
  llvm::Type* element = state_->element(result.dtype);
  const Mover mover(ir, element, place, state_->spare);
  if (has_stride(place, 0)) {
    llvm::Value* address = mover.address(0);
    if (place.mask)
      address = ir.CreateSelect(any(*place.mask)[0], address, state_->stack_slot(element));
    result.parts[0] =
        ir.CreateVectorSplat(lanes(), ir.CreateAlignedLoad(element, address, llvm::Align(1)));
    if (place.mask) result = select(*place.mask, result, constant({}, result.dtype));
  } else {
    result.count = parts;
    for (int part = 0; part < parts; ++part) result.parts[part] = mover.load(part);
  }
  return place.dtype == bool_ ? result != 0 : result;
}

void Builder::store(const Place& place, const Vec& value, int parts, bool streamed) {
  auto& ir = state_->ir;
  const Vec stored = place.dtype == bool_ ? convert(value, u8) : value;
  const Mover mover(ir, state_->element(stored.dtype), place, state_->spare);
  if (has_stride(place, 0)) {
    const auto store_one = [&] {
      ir.CreateAlignedStore(first_lane(stored)[0], mover.address(0), llvm::Align(1));
    };
    return place.mask ? when(first_lane(*place.mask), store_one, {}) : store_one();
  }
  const auto store_cached = [&] {
    for (int part = 0; part < parts; ++part) mover.store(part, stored[part]);
  };
  // Before AVX-512, a masked store can cost twenty plain ones, so it is worth a branch.
  if (place.mask && has_stride(place, 1) && cpu_.vector_bits < 512) {
    Place whole = place;
    whole.mask.reset();
    return when(~any(~*place.mask), [&] { store(whole, value, parts, false); }, store_cached);
  }
  // Streaming pays only for whole cache lines.
  const std::int64_t part_bytes = lanes() * size_of(stored.dtype);
  if (!streamed || place.mask || !has_stride(place, 1) || part_bytes * parts % cache_line != 0)
    return store_cached();
  const auto store_streamed = [&] {
    llvm::MDNode* hint =
        llvm::MDNode::get(ir.getContext(), llvm::ConstantAsMetadata::get(ir.getInt32(1)));
    for (int part = 0; part < parts; ++part) {
      ir.CreateAlignedStore(stored[part], mover.address(part),
                            llvm::Align(std::min(part_bytes, cache_line)))
          ->setMetadata(llvm::LLVMContext::MD_nontemporal, hint);
    }
  };
  const Vec first{this, i64, 1, {ir.CreatePtrToInt(mover.address(0), ir.getInt64Ty())}};
  when((first & (cache_line - 1)) == 0, store_streamed, store_cached);
}

void Builder::prefetch(const Place& place, int parts) {
  auto& ir = state_->ir;
  const Mover mover(ir, state_->element(in_memory(place.dtype)), place);
  constexpr int for_reading = 0;
  constexpr int second_level = 2;
  constexpr int of_data = 1;
  for (int lane = 0; lane < parts * lanes();
       lane += static_cast<int>(cache_line / size_of(place.dtype))) {
    ir.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir.getPtrTy()},
                       {mover.address(0, lane), ir.getInt32(for_reading), ir.getInt32(second_level),
                        ir.getInt32(of_data)});
  }
}

void Builder::fence() { state_->ir.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent); }

}  // namespace fusewright::detail::cpu
