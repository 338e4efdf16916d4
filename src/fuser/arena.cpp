#include <algorithm>
#include <map>
#include <set>

#include "fuser/memory.h"
#include "graph/names.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

/// Up to three of the kernel's most telling operations, such as `where_pow_mul`.
std::string kernel_name(const Graph& graph, const Interface& kernel) {
  const auto rank = [](Op op) {
    if (op == Op::place || op == Op::wrap_index) return 5;
    if (primitive(op).kind != Kind::elementwise) return 0;
    if (op == Op::where) return 1;
    if (!is_cheap(op)) return 2;
    const bool is_plumbing =
        is_comparison(op) || op == Op::cast || primitive(op).domain == Domain::integer_or_bool;
    return is_plumbing ? 4 : 3;
  };
  std::vector<Op> ops;
  for (const int node : kernel.nodes) {
    if (std::ranges::find(ops, graph[node].op) == ops.end()) ops.push_back(graph[node].op);
  }
  std::ranges::stable_sort(ops, {}, rank);
  std::string name;
  for (std::size_t i = 0; i < std::min<std::size_t>(ops.size(), 3); ++i)
    name += fmt::format("{}{}", i > 0 ? "_" : "", primitive(ops[i]).name);
  // One operation alone would be named as a C function or a keyword is.
  return ops.size() == 1 ? name + "_kernel" : name;
}

class Placer {
 public:
  explicit Placer(Plan& plan) : plan_(plan) {
    const Graph& graph = plan.graph;
    for (int input = 0; input < graph.input_count(); ++input) {
      places_[input] = {{Location::Area::input, input}, buffer_names_.take(graph[input].name())};
    }
    for (int i = 0; i < std::ssize(graph.outputs()); ++i) {
      places_[holder_of(graph, graph.outputs()[i])] = {{Location::Area::output, i},
                                                       buffer_names_.take(graph.output_names()[i])};
    }
    for (const Step& step : plan.steps) {
      const Interface& user = interface_of(step);
      for (const Buffer& buffer : user.buffers) last_user_[buffer.node] = &user;
    }
    for (DeferredOutput& deferred : plan.deferred) {
      const int node = holder_of(graph, graph.outputs()[deferred.output]);
      deferred.slot = take_slot(element_count(graph[node].shape) * size_of(graph[node].dtype));
      places_[node].first = {Location::Area::arena, deferred.slot};
      last_user_[node] = nullptr;
    }
  }

  void place(Interface& step) {
    if (step.name.empty()) step.name = kernel_names_.take(kernel_name(plan_.graph, step));
    std::vector<int> expiring;
    for (Buffer& buffer : step.buffers) {
      if (buffer.role == Buffer::Role::fault) {
        buffer.name = "fault";
        buffer.location = {Location::Area::fault};
        continue;
      }
      const bool is_scratch = buffer.role == Buffer::Role::scratch;
      if (is_scratch || !places_.contains(buffer.node)) {
        if (buffer.role == Buffer::Role::input)
          internal_error("a step reads what no step has written");
        const int slot = take_slot(element_count(buffer.shape) * size_of(buffer.dtype));
        places_[buffer.node] = {{Location::Area::arena, slot},
                                buffer_names_.numbered(is_scratch ? "partial" : "tmp")};
      }
      const auto& [location, name] = places_.at(buffer.node);
      buffer.name = name;
      buffer.location = location;
      if (location.area == Location::Area::arena &&
          (is_scratch || last_user_.at(buffer.node) == &step))
        expiring.push_back(location.index);
    }
    for (const int slot : std::set(expiring.begin(), expiring.end()))
      free_slots_.emplace(plan_.slot_bytes[slot].example(), slot);
  }

 private:
  /// The smallest free slot that is sure to fit, or a new one.
  int take_slot(const Dim& bytes) {
    const auto candidate = free_slots_.lower_bound(bytes.example());
    if (candidate != free_slots_.end() &&
        is_never_negative(plan_.slot_bytes[candidate->second] - bytes)) {
      return free_slots_.extract(candidate).mapped();
    }
    plan_.slot_bytes.push_back(bytes);
    return static_cast<int>(plan_.slot_bytes.size()) - 1;
  }

  Plan& plan_;
  UniqueNames kernel_names_;
  UniqueNames buffer_names_;
  std::unordered_map<int, std::pair<Location, std::string>> places_;
  std::unordered_map<int, const Interface*> last_user_;
  std::multimap<std::int64_t, int> free_slots_;
};

}  // namespace

void place_buffers(Plan& plan) {
  Placer placer(plan);
  for (Step& step : plan.steps) placer.place(interface_of(step));
}

}  // namespace fusewright::detail
