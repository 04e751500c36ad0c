#include "symbols/find/running_kernel.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cmath>
#include <ctime>

#include "base/hash.h"
#include "formats/elf/elf_file.h"

namespace pack::symbols {
namespace {

using namespace std::string_view_literals;

double seconds_of(const timespec& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

double seconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return seconds_of(now);
}

}  // namespace

std::string running_release() {
  utsname names{};
  uname(&names);
  return names.release;
}

std::string running_build_id() {
  constexpr const char* kNotes = "/sys/kernel/notes";
  const Bytes file = access(kNotes, R_OK) == 0 ? read_file(kNotes) : Bytes();
  const std::string_view notes = file.view();
  for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
    const auto note = load_le<Elf64_Nhdr>(notes, at);
    const uint64_t value = at + sizeof note + align_up(note.n_namesz, 4);
    if (note.n_type == NT_GNU_BUILD_ID && value <= notes.size() &&
        notes.substr(at + sizeof note, note.n_namesz) == "GNU\0"sv) {
      return to_hex(notes.substr(value, note.n_descsz));
    }
    at = value + align_up(note.n_descsz, 4);
  }
  return "";
}

Bytes running_vdso() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel hands it over
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return {};
  return Bytes(std::string(reinterpret_cast<const char*>(header),
                           header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)));
}

std::string running_vdso_id() {
  const std::optional<ElfFile> vdso = ElfFile::open(running_vdso());
  return vdso ? vdso->build_id() : "";
}

// The names of host and release are not enough, since a kernel that is built again keeps them. But
// samples count their time from the boot. So if this boot made them, the last one is as old as the
// file, but for the time that perf took to finish it.
bool is_of_this_boot(const Recording& recording) {
  constexpr double kLeeway = 60;
  utsname host{};
  if (uname(&host) != 0 || recording.host_name != host.nodename ||
      recording.kernel.release != host.release) {
    return false;
  }
  struct stat status {};
  if (!recording.events.have_times() || stat(recording.name.c_str(), &status) != 0 ||
      !S_ISREG(status.st_mode)) {
    return false;
  }
  const double file_age = seconds_on(CLOCK_REALTIME) - seconds_of(status.st_mtim);
  const double last_sample = static_cast<double>(recording.last_time) / 1e9;
  const double uptime = seconds_on(CLOCK_MONOTONIC_RAW);
  return file_age < uptime && std::abs(uptime - last_sample - file_age) < kLeeway;
}

}  // namespace pack::symbols
