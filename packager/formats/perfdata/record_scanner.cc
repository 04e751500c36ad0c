#include "formats/perfdata/record_scanner.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/perfdata/recorder_notes.h"
#include "formats/perfdata/recorder_protocol.h"

namespace pack::inline formats {
namespace {

enum Feature : uint64_t {
  kBuildIds = 2,
  kHostName = 3,
  kRelease = 4,
  kArch = 6,
  kProcessor = 8,
  kEventNames = 12
};
constexpr uint64_t kNameUpdate = 2;
// Newer than the kernel headers that pack may be built with.
constexpr uint32_t kDeferredChainRecord = 22;
constexpr uint16_t kBuildIdHasSize = 1U << 15;
constexpr uint16_t kDroppedByFilter = 1U << 15;
constexpr size_t kBuildIdRoom = 20;

std::string sized_text(FieldReader& fields) {
  return c_string(fields.bytes(fields.u32()));
}

// Before 5.11 perf padded short ids with zeros, and did not say how long they were.
std::string build_id_of(std::string_view padded, std::optional<size_t> size) {
  const size_t used = padded.substr(0, kBuildIdRoom).find_last_not_of('\0') + 1;
  if (used == 0) return "";
  return to_hex(padded.substr(0, std::min(size.value_or(used <= 8    ? 8
                                                        : used <= 16 ? 16
                                                                     : kBuildIdRoom),
                                          kBuildIdRoom)));
}

bool is_anonymous(std::string_view path) {
  for (const char* start : {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[heap]", "[stack",
                            "[anon", "/tmp/perf-"}) {
    if (path.starts_with(start)) return !path.starts_with("/tmp/perf-") || path.ends_with(".map");
  }
  return false;
}

// Each architecture has its own set of registers, which tells it where the header does not.
std::optional<Arch> arch_of_registers(uint64_t mask) {
  if (mask == 0xff0fff) return Arch::x86_64;
  if (mask == 0xffffffff) return Arch::riscv64;
  return (mask & 0x1ffffffff) == 0x1ffffffff ? std::optional(Arch::aarch64) : std::nullopt;
}

class Scanner {
 public:
  explicit Scanner(Recording& recording) : out_(recording) {}

  void scan() {
    for (const auto& [attr, ids] : out_.container.attrs) out_.events.add(attr, ids);
    RecordStream stream(out_.container.runs);
    while (const auto batch = stream.next()) {
      for (const Record& record : batch->records) take(record);
      batch->stored.release();
    }
    for (const auto& [feature, data] : out_.container.features) take_feature(feature, data);
    out_.damage = stream.damage();
    if (out_.container.is_unfinished) out_.damage = "perf did not get to write its end";
    if (out_.damage.empty() && notes_.lack_their_end())
      out_.damage = "pack-record did not get to write its end";
    out_.unreadable_samples += stream.unreadable();
    // Since 6.1 perf counts the same losses in both ways.
    out_.lost_samples = std::max(lost_records_, lost_samples_);
    out_.thread_times = thread_times_.finish(out_.last_time, out_.lost_samples);
    for (const Stretch& stretch : out_.thread_times.stretches) {
      out_.first_time = std::min(out_.first_time, stretch.start);
    }
    for (const Event& event : out_.events.all()) {
      if (!out_.arch) out_.arch = arch_of_registers(event.user_registers);
    }
    std::ranges::stable_sort(changes_, {}, &Change::time);
    for (const Change& change : changes_) change.apply(out_.timeline);
    assign_build_ids();
    drop_repeated_module_ids();
    notes_.apply_to(out_);
    out_.group_counts.settle(out_.events);
    out_.deferred_chains.sort();
  }

 private:
  struct Change {
    uint64_t time;
    std::function<void(Timeline&)> apply;
  };
  struct ListedId {
    Domain domain;
    std::string path;
    std::string id;
  };

  void take(const Record& record) {
    FieldReader fields(record.body);
    thread_times_.add_record(record, out_.events);
    switch (record.type) {
      case PERF_RECORD_SAMPLE:
        return take_sample(record);
      case PERF_RECORD_MMAP:
      case PERF_RECORD_MMAP2:
        return take_mapping(record, fields);
      case PERF_RECORD_COMM:
        return take_name(record, fields);
      case PERF_RECORD_FORK:
        return take_fork(record, fields);
      case PERF_RECORD_KSYMBOL:
        return take_generated_code(record, fields);
      case kDeferredChainRecord:
        return take_deferred_chain(record, fields);
      case PERF_RECORD_LOST:
        lost_records_ += load_le<uint64_t>(record.body, 8);
        return;
      case PERF_RECORD_LOST_SAMPLES:
        if ((record.misc & kDroppedByFilter) == 0) lost_samples_ += fields.u64();
        return;
      case NOTE_RECORD:
        thread_times_.add_note(record.body);
        return notes_.add(record.body);
      case kAttrRecord: {
        const std::string_view attr = fields.bytes(load_le<uint32_t>(record.body, 4));
        return out_.events.add(attr, fields.rest());
      }
      case kIdIndexRecord:
        return out_.group_counts.take_id_index(record.body);
      case kBuildIdRecord:
        return take_build_id(record);
      case kFeatureRecord: {
        const uint64_t feature = fields.u64();
        return take_feature(feature, fields.rest());
      }
      case kEventUpdateRecord:
        if (fields.u64() != kNameUpdate) return;
        if (const auto event = out_.events.with_id(fields.u64())) {
          out_.events.rename(*event, c_string(fields.rest()));
        }
        return;
      default:
        return;
    }
  }

  void take_sample(const Record& record) {
    const std::optional<Sample> sample = out_.events.sample_of(record);
    if (!sample) {
      ++out_.unreadable_samples;
      return;
    }
    if (sample->counters.empty()) {
      out_.events.count(sample->event);
    } else {
      out_.group_counts.add(out_.events, *sample, record.ordinal);
    }
    out_.first_time = std::min(out_.first_time, sample->time);
    out_.last_time = std::max(out_.last_time, sample->time);
  }

  void take_mapping(const Record& record, FieldReader& fields) {
    const auto pid = static_cast<uint32_t>(fields.u64());
    Mapping mapping;
    mapping.start = fields.u64();
    mapping.end = mapping.start + std::min(fields.u64(), ~mapping.start);
    mapping.file_offset = fields.u64();
    mapping.time = out_.events.time_of(record);
    bool is_code = (record.misc & PERF_RECORD_MISC_MMAP_DATA) == 0;
    std::string id;
    // These tell apart the files that one path has had.
    uint64_t inode = 0;
    uint64_t generation = 0;
    if (record.type == PERF_RECORD_MMAP2) {
      const std::string_view identity = fields.bytes(24);
      if ((record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0 && !identity.empty()) {
        id = build_id_of(identity.substr(4), load_le<uint8_t>(identity, 0));
      } else {
        inode = load_le<uint64_t>(identity, 8);
        generation = load_le<uint64_t>(identity, 16);
      }
      is_code = (fields.u64() & PROT_EXEC) != 0;
    }
    const std::string path = c_string(fields.rest());
    const Domain domain = domain_of(record);
    if (fields.overran()) return;
    if (domain == Domain::kernel || domain == Domain::guest_kernel) {
      return take_kernel_part(kernel_of(domain), mapping, path, id);
    }
    if (!is_code || domain != Domain::user) return;

    RecordedFile file{.path = path,
                      .build_id = id,
                      .anonymous_in = std::nullopt,
                      .mapped_offset = mapping.file_offset,
                      .mapped_size = mapping.end - mapping.start,
                      .mapped_time = mapping.time,
                      .inode = inode,
                      .generation = generation};
    if (is_anonymous(path) || (path.starts_with("/memfd:") && id.empty())) {
      file = {"//anon", "", pid};
      mapping.file_offset = mapping.start;
    }
    if (path == "[vdso]" && mapping.end <= 4 * kGiB) file.path = "[vdso32]";
    // For what ran before it, perf reads /proc, where overlayfs gives other numbers.
    if (file.inode != 0 && mapping.time != 0) inodes_[path].emplace(inode, generation);
    const auto [known, is_new] = files_.try_emplace(
        fmt::format("{} {} {} {} {} {}", file.anonymous_in.value_or(0), file.inode, file.generation,
                    record.type == PERF_RECORD_MMAP ? file.mapped_size : 0, id, file.path),
        out_.files.size());
    if (is_new) out_.files.push_back(file);
    uint64_t& first_mapped = out_.files[known->second].mapped_time;
    first_mapped = std::min(first_mapped, mapping.time);
    mapping.file = known->second;
    changes_.push_back({mapping.time, [=](Timeline& timeline) { timeline.map(pid, mapping); }});
  }

  RecordedKernel& kernel_of(Domain domain) {
    return domain == Domain::kernel ? out_.kernel : out_.guest_kernel;
  }

  // The kernel proper is called "[kernel.kallsyms]_text", and its offset is that symbol's address.
  static void take_kernel_part(RecordedKernel& kernel, const Mapping& mapping,
                               const std::string& path, const std::string& id) {
    if (const std::string module = module_name_of(path); !module.empty()) {
      kernel.modules.push_back({module, id, mapping.start, mapping.end});
    } else if (const size_t end = path.find(']'); end != std::string::npos) {
      kernel.reference_symbol = path.substr(end + 1);
      kernel.reference_address = mapping.file_offset;
      kernel.end = mapping.end;
      kernel.build_id = id;
    }
  }

  void take_name(const Record& record, FieldReader& fields) {
    const uint32_t pid = fields.u32();
    const uint32_t tid = fields.u32();
    const uint64_t time = out_.events.time_of(record);
    const bool is_exec = (record.misc & PERF_RECORD_MISC_COMM_EXEC) != 0;
    changes_.push_back({time, [=, name = c_string(fields.rest())](Timeline& timeline) {
                          if (is_exec) timeline.exec(pid, time);
                          timeline.name_thread(tid, name, time);
                        }});
  }

  void take_fork(const Record& record, FieldReader& fields) {
    const uint32_t pid = fields.u32();
    const uint32_t parent = fields.u32();
    const uint32_t tid = fields.u32();
    const uint32_t parent_thread = fields.u32();
    const uint64_t time = out_.events.time_of(record);
    // perf describes what ran before it started with forks that never happened.
    if (time == 0 || (record.misc & PERF_RECORD_MISC_FORK_EXEC) != 0) return;
    changes_.push_back({time, [=](Timeline& timeline) {
                          if (pid != parent) timeline.fork(pid, parent, time);
                          if (const std::string* name = timeline.thread_name(parent_thread, time)) {
                            timeline.name_thread(tid, *name, time);
                          }
                        }});
  }

  void take_generated_code(const Record& record, FieldReader& fields) {
    const uint64_t start = fields.u64();
    const uint32_t size = fields.u32();
    if ((fields.u32() >> 16 & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0) return;
    out_.kernel.generated.push_back(
        {c_string(fields.rest()), "", start, start + size, out_.events.time_of(record)});
  }

  void take_deferred_chain(const Record& record, FieldReader& fields) {
    const uint64_t cookie = fields.u64();
    const std::string_view addresses = fields.bytes(fields.u64(), 8);
    out_.deferred_chains.add(
        {cookie, out_.events.thread_of(record), out_.events.time_of(record), addresses});
  }

  void take_build_id(const Record& record) {
    FieldReader fields(record.body);
    fields.u32();
    const std::string_view padded = fields.bytes(24);
    const std::string id =
        build_id_of(padded, (record.misc & kBuildIdHasSize) != 0
                                ? std::optional<size_t>(load_le<uint8_t>(padded, kBuildIdRoom))
                                : std::nullopt);
    if (!id.empty()) listed_ids_.push_back({domain_of(record), c_string(fields.rest()), id});
  }

  void take_feature(uint64_t feature, std::string_view data) {
    FieldReader fields(data);
    if (feature == kHostName) out_.host_name = sized_text(fields);
    if (feature == kRelease) out_.kernel.release = sized_text(fields);
    if (feature == kProcessor) out_.processor = sized_text(fields);
    if (feature == kArch) {
      const std::string machine = sized_text(fields);
      for (const Arch arch : {Arch::x86_64, Arch::aarch64, Arch::riscv64}) {
        if (machine == names_of(arch).name || machine == names_of(arch).kernel) out_.arch = arch;
      }
    }
    while (feature == kBuildIds && !fields.rest().empty()) {
      const auto header = load_le<perf_event_header>(fields.bytes(sizeof(perf_event_header)), 0);
      take_build_id({header.type, header.misc, fields.bytes(header.size - sizeof header)});
    }
    if (feature != kEventNames) return;
    const uint32_t count = fields.u32();
    const uint32_t attr_size = fields.u32();
    for (uint32_t i = 0; i < count && !fields.overran(); ++i) {
      fields.bytes(attr_size);
      const uint32_t ids = fields.u32();
      out_.events.rename(i, sized_text(fields));
      fields.bytes(ids, 8);
    }
  }

  void assign_build_ids() {
    std::map<std::string, Strings> by_path;
    for (const auto& [domain, path, id] : listed_ids_) {
      if (domain == Domain::user) add_once(by_path[path], id);
      if (domain != Domain::kernel && domain != Domain::guest_kernel) continue;
      // The kernel is listed under the path of its vmlinux, if perf came across one.
      const std::string module = module_name_of(path);
      if (module.empty()) kernel_of(domain).build_id = id;
      for (RecordedKernel::Part& part : kernel_of(domain).modules) {
        if (part.name == module) part.build_id = id;
      }
    }
    out_.has_id_table = !listed_ids_.empty();
    for (RecordedFile& file : out_.files) {
      if (!file.build_id.empty()) continue;
      // A file can be replaced, and two containers can have different ones under one path.
      const Strings& ids = by_path[file.path];
      file.was_replaced = ids.size() > 1 || inodes_[file.path].size() > 1;
      if (!ids.empty() && !file.was_replaced) file.build_id = ids[0];
    }
  }

  // Some releases of perf give a module the id of the one before it.
  void drop_repeated_module_ids() {
    for (RecordedKernel* kernel : {&out_.kernel, &out_.guest_kernel}) {
      std::map<std::string, std::string> owners{{kernel->build_id, ""}};
      for (RecordedKernel::Part& module : kernel->modules) {
        if (owners.try_emplace(module.build_id, module.name).first->second != module.name) {
          module.build_id.clear();
        }
      }
    }
  }

  Recording& out_;
  std::vector<Change> changes_;
  std::vector<ListedId> listed_ids_;
  std::unordered_map<std::string, size_t> files_;
  std::map<std::string, std::set<std::pair<uint64_t, uint64_t>>> inodes_;
  RecorderNotes notes_;
  ThreadTimesReader thread_times_;
  uint64_t lost_records_ = 0;
  uint64_t lost_samples_ = 0;
};

}  // namespace

void scan_records(Recording& recording) {
  Scanner(recording).scan();
}

}  // namespace pack::inline formats
