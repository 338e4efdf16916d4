// Debian's static LLVM calls two functions that glibc 2.34 and GCC 11's libstdc++ lack. The linker
// sends those calls here, so that the bundles also run on systems of that age.

#include <cstdint>
#include <random>

// NOLINTBEGIN: the linker's --wrap chooses these names.
extern "C" {

std::uint32_t __wrap_arc4random() { return std::random_device()(); }

void older_wait(void* condition, void* lock);
__asm__(
    ".symver older_wait, _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE@GLIBCXX_3.4.11");

void __wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(void* condition, void* lock) {
  older_wait(condition, lock);
}
}
// NOLINTEND
