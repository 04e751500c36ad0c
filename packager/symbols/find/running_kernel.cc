#include "symbols/find/running_kernel.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <chrono>
#include <ctime>

#include "base/hash.h"
#include "formats/elf/elf_file.h"

namespace pack::symbols {

using namespace std::literals;

namespace {

std::chrono::nanoseconds since_epoch(const statx_timestamp& time) {
  return time.tv_sec * 1s + time.tv_nsec * 1ns;
}

// The latest time of day at which something can have happened that the recording dates to `time`.
// perf wrote the end of its file after the last sample. Nothing for a copy, whose times say
// nothing.
std::optional<std::chrono::nanoseconds> latest_time_of_day(const Recording& recording,
                                                           uint64_t time) {
  struct statx status {};
  if (statx(AT_FDCWD, recording.name.c_str(), 0, STATX_MTIME | STATX_BTIME, &status) != 0) {
    return std::nullopt;
  }
  const auto before_the_end = [&](uint64_t then) {
    return std::chrono::nanoseconds(recording.last_time - std::min(then, recording.last_time));
  };
  // Files have their times from a clock that may be this far behind.
  constexpr auto kTick = 10ms;
  const auto writing = since_epoch(status.stx_mtime) - since_epoch(status.stx_btime);
  const bool is_copy = (status.stx_mask & STATX_BTIME) != 0 && writing >= 0ns &&
                       writing + kTick < before_the_end(recording.first_time);
  if (is_copy) return std::nullopt;
  return since_epoch(status.stx_mtime) - before_the_end(time != 0 ? time : recording.first_time);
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

bool is_of_this_host(const Recording& recording) {
  utsname host{};
  return uname(&host) == 0 && recording.host_name == host.nodename &&
         recording.kernel.release == host.release;
}

// The names of host and release are not enough, since a kernel that is built again keeps them. But
// samples count their time from the boot. So if this boot made them, the last one is as old as the
// file, but for the time that perf took to finish it.
bool is_of_this_boot(const Recording& recording) {
  if (!is_of_this_host(recording) || !recording.events.have_times() || !is_file(recording.name)) {
    return false;
  }
  using Seconds = std::chrono::duration<double>;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  const Seconds uptime = now.tv_sec * 1s + now.tv_nsec * 1ns;
  const Seconds file_age = std::chrono::file_clock::now() - fs::last_write_time(recording.name);
  const Seconds last_sample = recording.last_time * 1ns;
  return file_age < uptime && std::chrono::abs(uptime - last_sample - file_age) < 60s;
}

// A new file often gets the inode of the one that it replaces, and `cp` writes into the old one.
bool is_unchanged_on_this_host(const Recording& recording, const RecordedFile& file) {
  if (file.inode == 0 || !is_of_this_boot(recording) || !is_file(file.path)) return false;
  const Fd opened(open(file.path.c_str(), O_RDONLY | O_CLOEXEC));
  struct statx status {};
  if (statx(opened.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_CTIME, &status) != 0) return false;
  long generation = 0;
  const bool is_reused = file.generation != 0 &&
                         ioctl(opened.get(), FS_IOC_GETVERSION, &generation) == 0 &&
                         static_cast<uint32_t>(generation) != file.generation;
  const auto mapped = latest_time_of_day(recording, file.mapped_time);
  return status.stx_ino == file.inode && !is_reused && mapped &&
         since_epoch(status.stx_ctime) <= *mapped;
}

}  // namespace pack::symbols
