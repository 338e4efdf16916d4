#include "codegen/build_id.h"

#include <fmt/format.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <span>

#include "graph/shape.h"

namespace fusewright::detail {
namespace {

using Segment = ElfW(Phdr);

std::string id_in(const dl_phdr_info& object, const Segment& notes) {
  const auto* next = std::bit_cast<const unsigned char*>(object.dlpi_addr + notes.p_vaddr);
  const unsigned char* const end = next + notes.p_memsz;
  const auto alignment = static_cast<std::int64_t>(std::max<ElfW(Xword)>(notes.p_align, 4));
  constexpr std::int64_t header_bytes = sizeof(ElfW(Nhdr));
  while (end - next >= header_bytes) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(next);
    const unsigned char* contents = next + round_up(header_bytes + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU)
      return fmt::format("{:02x}", fmt::join(std::span(contents, note.n_descsz), ""));
    next = contents + round_up(note.n_descsz, alignment);
  }
  return "";
}

std::string id_of(const dl_phdr_info& object) {
  for (const Segment& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    std::string id = segment.p_type == PT_NOTE ? id_in(object, segment) : "";
    if (!id.empty()) return id;
  }
  const char* path = *object.dlpi_name != '\0' ? object.dlpi_name : "/proc/self/exe";
  struct stat status{};
  stat(path, &status);
  return fmt::format("{} {} {}", path, status.st_size, status.st_mtime);
}

}  // namespace

std::string build_id_of(const void* address) {
  struct Search {
    std::uintptr_t address;
    dl_phdr_info found = {};
  } search{reinterpret_cast<std::uintptr_t>(address)};
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* context) {
    auto& [wanted, found] = *static_cast<Search*>(context);
    found = *object;
    for (const Segment& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type == PT_LOAD &&
          wanted - object->dlpi_addr - segment.p_vaddr < segment.p_memsz)
        return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(visit, &search) != 0 ? id_of(search.found) : "";
}

}  // namespace fusewright::detail
