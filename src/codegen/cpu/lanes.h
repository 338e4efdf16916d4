#pragma once

// Work that moves values between lanes.

#include "codegen/cpu/builder.h"
#include "kernel/kernel.h"

namespace fusewright::detail::cpu {

/// The result of a reduction or a scan of nothing, in every lane.
Vec identity_for(Builder& builder, Op combiner, DType dtype);

/// Joins the parts pairwise, lane by lane.
Vec across_parts(Op combiner, const Vec& x, int parts);
/// Joins all lanes of all parts pairwise, and puts the result in every lane.
Vec across_lanes(Op combiner, const Vec& x);
/// Joins each lane with `carry` and all the lanes before it.
Vec running_totals(Op combiner, const Vec& carry, const Vec& x, int parts);
/// The last lane of the last part, in every lane.
Vec last_lane(const Vec& x);

/// Exchanges lanes and positions among as many single vectors as there are lanes.
std::vector<Vec> transposed(std::vector<Vec> square);

/// Whether whole vectors and shuffles beat moving the elements of such records one by one.
bool shuffles_pay(const Builder& builder, const Field& field);
/// `records` is the place of `field.record`, and has no mask. Reads nothing past the last field.
Vec load_field(const Place& records, const Field& field, int parts);
/// Writes whole records, given all their fields in order.
void store_records(const Place& records, const std::vector<Vec>& fields, int parts, bool streamed);

/// The same two for records that fill squares. Lanes past `last`, if that is given, repeat its
/// record.
Vec load_wide_field(const Place& records, const Field& field, int parts,
                    const std::optional<Vec>& last);
void store_wide_records(const Place& records, const std::vector<Vec>& fields, int parts,
                        const std::optional<Vec>& last);

}  // namespace fusewright::detail::cpu
