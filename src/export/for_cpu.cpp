// Makes the static library for a CPU.

#include "codegen/cpu/objects/archive.h"
#include "export/files.h"
#include "export/launcher.h"
#include "export/script_sort.h"
#include "fuser/plan_sizes.h"
#include "process/interrupt.h"

namespace fusewright::detail {
namespace {

constexpr const char* threads_declaration =
    R"(/* Lends a call the caller's threads. `parallel_for` must call `work(job, part)` once for each part
   from 0 up to `parts`, in any order and on any threads, and return when all have returned. There
   are never more parts than `workers`. */
typedef struct $_threads {
  int workers;
  void (*parallel_for)(void* context, void (*work)(void* job, int64_t part), void* job, int64_t parts);
  void* context;
} $_threads;
)";

class CpuLauncher final : public Launcher {
 public:
  CpuLauncher(const FrozenProgram& program, const cpu::Cpu& cpu) : Launcher(program), cpu_(cpu) {}

  std::string archive() {
    const FrozenProgram& own = program();
    const auto publish = [&](const char* suffix, std::size_t count,
                             const host::Script::Body& body) {
      script().define(own.name + suffix, count, body, true);
    };
    const Word constants = host::global(cpu::constants_name);
    define_helpers();
    publish("_error", 1, [&](const Words& given) { write_error(as_int(given[0])); });
    publish("_workspace_bytes", own.sizes.size() + 1, [&](const Words& given) {
      write_workspace_bytes(given, script().keep("workers", larger(as_int(given.back()), 1)));
    });
    publish("", own.argument_count() + 2, [&](const Words& given) {
      script().leave_if(cpu::lacks_instructions(script(), cpu_), +bad_processor);
      threads_ = given.back();
      const Word workers = script().variable("workers", 1);
      script().when(threads_ != 0, [&] {
        script().set(workers, larger(load32(threads_), 1));
        script().leave_if(workers > 1 && load64(threads_ + 8) == 0, +bad_pointer);
      });
      write_call(std::span(given).first(given.size() - 1), constants, workers);
    });
    if (!own.state.empty()) {
      publish("_init_state", 1, [&](const Words& given) {
        script().leave_if(given[0] == 0, +bad_pointer);
        copy(given[0], constants, own.state_bytes);
      });
    }
    return cpu::make_archive(own.name, script(), kernels_, own.constants, cpu_);
  }

 private:
  /// An `int` leaves the upper half of its register undefined.
  static Word as_int(const Word& given) {
    constexpr std::int64_t sign = std::int64_t{1} << 31;
    return ((given & (2 * sign - 1)) ^ sign) - sign;
  }

  void define_helpers() {
    host::Script& code = script();
    code.define("share.", 4, [&](const Words& given) {
      const auto& [threads, parts, work, job] = std::tie(given[0], given[1], given[2], given[3]);
      code.leave_if(parts == 1, host::call("", {work, job, 0}));
      code.run(host::call("", {load64(threads + 8), load64(threads + 16), work, job, parts}));
    });
    code.define("launch.", 6, [&](const Words& given) {
      threads_ = given[0];
      const Word& parts = given[1];
      const Word& tasks = given[5];
      in_parallel(parts, [&](const Word& part) {
        code.run(host::call(
            "", {given[2], given[3], given[4], tasks * part / parts, tasks * (part + 1) / parts}));
      });
    });
  }

  /// Steps that have the same code share it.
  Word code_of(const Step& step, int phase) {
    check_for_interrupt();
    const auto [entry, is_new] = positions_.emplace(cache_key(step), positions_.size());
    if (const auto* sort = std::get_if<Sort>(&step)) {
      const std::string name = fmt::format("sort.{}", entry->second);
      const auto write = [&](const Words& given) {
        write_sort(script(), given, sort->buffers.front().dtype, sort->descending);
      };
      return is_new ? script().define(name, 4, write) : host::global(name);
    }
    if (is_new) {
      entry->second = kernels_.size();
      kernels_.push_back(&std::get<Kernel>(step));
    }
    return host::global(cpu::archived_phase(entry->second, phase));
  }

  void start(const Step& step, const Launch& launch, const Words& buffers, const Word& tasks,
             const Frame& frame) override {
    const auto size = [&](const Dim& dim) { return number_for(frame.sizes, dim); };
    Word work = launch.cost;
    // A guess need not be right where it would overflow.
    for (const Dim& extent : launch.elements) work = work * size(extent);
    const Word parts = frame.workers.is(1)
                           ? 1
                           : picked(work >= least_shared_work, smaller(frame.workers, tasks), 1);
    const Word code = code_of(step, launch.phase);
    const Word sizes = host::list(mapped(launch.sizes, size));
    script().run(parts.is(1) ? host::call("", {code, host::list(buffers), sizes, 0, tasks})
                             : host::call("launch.", {threads_, parts, code, host::list(buffers),
                                                      sizes, tasks}));
  }

  void copy(const Word& target, const Word& source, const Word& bytes) override {
    script().run(host::call("memcpy", {target, source, bytes}));
  }

  void clear_fault(const Word& fault) override { script().store(fault, 0); }

  Word is_set(const Word& address, int bytes) override {
    return (bytes == 1 ? load32(address) & 0xff : load64(address)) != 0;
  }

  bool shares_memory() const override { return true; }

  void in_parallel(const Word& parts, const std::function<void(const Word&)>& work) override {
    const auto [routine, job] = script().closure(work);
    script().run(host::call("share.", {threads_, parts, routine, job}));
  }

  const cpu::Cpu& cpu_;
  Word threads_;
  std::vector<const Kernel*> kernels_;
  std::map<std::string, std::size_t> positions_;
};

}  // namespace

ExportedFiles files_for_cpu(const FrozenProgram& program, const cpu::Cpu& cpu) {
  const HeaderParts parts{
      .introduction = fmt::format("Link with lib$.a and -lm. It is for the CPU {} on {}.", cpu.name,
                                  cpu.triple),
      .declarations = threads_declaration,
      .for_workspace = {"int workers"},
      .for_state = {},
      .for_call = {"void* workspace", "const $_threads* threads"},
      .about_call = R"(
   An array needs only the alignment of its type, and the workspace none. With null `threads`, the
   call runs on its caller's thread. Otherwise the workspace must be for that many workers.)"};
  return {{program.name + ".h", c_header(program, parts)},
          {"lib" + program.name + ".a", CpuLauncher(program, cpu).archive()}};
}

}  // namespace fusewright::detail
