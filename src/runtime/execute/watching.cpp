#include <fusewright/detail/watching.h>

#include <utility>

namespace fusewright::detail {
namespace {

thread_local const StepWatcher* innermost_watcher = nullptr;

}  // namespace

StepWatcher::StepWatcher(std::function<void(const std::string&)> begin)
    : begin(std::move(begin)), outer_(std::exchange(innermost_watcher, this)) {}

StepWatcher::~StepWatcher() { innermost_watcher = outer_; }

const StepWatcher* StepWatcher::current() { return innermost_watcher; }

}  // namespace fusewright::detail
