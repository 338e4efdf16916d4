#pragma once

#include "fuser/lower/nest.h"
#include "fuser/schedule/policy.h"
#include "fuser/schedule/recentring.h"

namespace fusewright::detail {

/// The roles that a nest's loops have in its next phase, and what that phase finds.
struct Arrangement {
  AxisMask domain = 0;
  AxisMask inner = 0;
  AxisMask serial = 0;
  /// The loop along which lanes lie. Nothing if the domain has none that can serve.
  std::optional<int> vector_loop = {};
  /// They share the serial loops or, without any, each row.
  std::optional<WorkerCount> workers = {};
  /// The values that the phase can compute in full.
  std::vector<bool> is_available = {};
  /// The reductions of which each worker finds a part.
  std::vector<int> partial = {};
  /// The sums that wait for those, and of which each worker finds a part all the same.
  std::vector<CentredSum> recentred = {};
};

/// Arranges a tidy nest around one of its first reductions or, if it has none, around a store.
/// `worker_counts` are those of the earlier phases.
Arrangement arrange(const Nest& nest, const Policy& policy,
                    const std::vector<WorkerCount>& worker_counts,
                    const std::vector<Buffer>& buffers);

/// Whether a reduction joins the partial results of an earlier phase.
bool joins_workers(const Nest& nest, const Instruction& reduction,
                   const std::vector<Buffer>& buffers);

/// The outer axis along which an access is contiguous that is far from that along the vector axis.
std::optional<int> crossing_axis(const std::vector<Instruction>& instructions, int vector_axis);

/// Whether it is as quick on a scalar as on a vector.
bool suits_one_lane(const Instruction& instruction);

}  // namespace fusewright::detail
