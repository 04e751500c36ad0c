#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/arch.h"
#include "base/files.h"
#include "formats/perfdata/console_log.h"
#include "formats/perfdata/deferred_chains.h"
#include "formats/perfdata/events.h"
#include "formats/perfdata/group_counts.h"
#include "formats/perfdata/thread_times.h"
#include "formats/perfdata/timeline.h"

namespace pack::inline formats {

// A file of which some process mapped code.
struct RecordedFile {
  std::string path;
  std::string build_id;
  // For memory that is no file, as a JIT compiler's is: the process that made it.
  std::optional<uint32_t> anonymous_in;
  // Where the first mapping of it started in the file, and its length.
  uint64_t mapped_offset = 0;
  uint64_t mapped_size = 0;
  // When that was; 0 if before the recording.
  uint64_t mapped_time = 0;
  // 0 where the recording does not say.
  uint64_t inode = 0;
  uint64_t generation = 0;
  // What pack-record notes of a file that has no build id.
  std::optional<uint64_t> code_checksum{};
  // Its path has had several files, and nothing says which of them this is.
  bool was_replaced = false;
};

// A time of which only the bounds are known.
struct Moment {
  uint64_t after = 0;
  uint64_t by = 0;
  bool operator==(const Moment&) const = default;
};
constexpr Moment kNever{UINT64_MAX, UINT64_MAX};

// One stay of a module in the kernel.
struct ModuleLoad {
  std::string name;
  std::string build_id{};
  uint64_t start = 0;
  // Since Linux 6.4 the size counts data that lies elsewhere, so this may be too far.
  uint64_t end = 0;
  Moment loaded{};
  // Its init code is freed then, and the next module takes that memory.
  Moment initialised{};
  Moment unloaded = kNever;
  // Where each section of code lay, if that is known.
  std::map<std::string, uint64_t> sections{};
};

// What a recording says of a kernel and where it lay.
struct RecordedKernel {
  struct Part {
    std::string name;
    std::string build_id;
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t time = 0;
  };

  std::string release;
  std::string build_id;
  // The address that one symbol had, which gives the KASLR offset; 0 if perf could not read it.
  std::string reference_symbol;
  uint64_t reference_address = 0;
  uint64_t end = 0;
  // Those that were loaded when perf started. The kernel tells perf of no later change.
  std::vector<Part> modules;
  // pack-record keeps watch.
  std::optional<std::vector<ModuleLoad>> module_history;
  // BPF programs and trampolines.
  std::vector<Part> generated;
};

// A perf.data, of which everything but the samples has been read.
struct Recording {
  // A file or a console's log, which may be compressed; the directory of `perf record --threads`;
  // or `-`.
  static Recording open(const fs::path& path);
  static Recording read(const Bytes& file, const std::string& name,
                        const std::vector<Bytes>& more_runs = {});

  // Calls `visit` for every sample, in no order, on `workers` threads that are numbered from 0.
  void for_each_sample(size_t workers,
                       const std::function<void(size_t worker, const Sample&)>& visit) const;

  std::string name;
  Container container;
  Events events;
  std::string host_name;
  std::optional<Arch> arch;
  // Its model, if the recording says.
  std::string processor;
  std::vector<RecordedFile> files;
  Timeline timeline;
  DeferredChains deferred_chains;
  GroupCounts group_counts;
  ThreadTimes thread_times;
  // The events of the stacks that pack-record takes of waits. Their samples are not counted.
  std::optional<size_t> stack_event;
  std::optional<size_t> snapshot_event;
  // The /proc/kallsyms that a stream carries, or nothing.
  Bytes kallsyms;
  // It has perf's table of build ids, which as a rule lists only the files that a sample fell in.
  bool has_id_table = false;
  RecordedKernel kernel;
  RecordedKernel guest_kernel;
  uint64_t first_time = UINT64_MAX;
  uint64_t last_time = 0;
  uint64_t lost_samples = 0;
  uint64_t unreadable_samples = 0;
  TextLosses text_losses;
  // They came online after perf had started.
  std::vector<uint64_t> unsampled_processors;
  // Why it is not whole; empty if it is.
  std::string damage;
};

// "virtio_blk" for "[virtio_blk]" and for "/lib/modules/.../virtio-blk.ko.xz"; else empty.
std::string module_name_of(std::string_view path);

}  // namespace pack::inline formats
