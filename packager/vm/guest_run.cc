#include "vm/guest_run.h"

#include <fcntl.h>

#include <random>

#include "archive/writer.h"
#include "base/shipped.h"
#include "image/layering.h"
#include "vm/qemu.h"

namespace pack {
namespace {

// struct Page in guest/init.c.
constexpr size_t kPageSize = 4096;
constexpr size_t kKeySize = 16;
constexpr size_t kPageHeader = kKeySize + 12;

uint32_t checksum(uint32_t sum, std::string_view data) {
  for (const char byte : data) sum = sum * 31 + static_cast<unsigned char>(byte);
  return sum;
}

Bytes nul_terminated(const Strings& items) {
  std::string text;
  for (const std::string& item : items) text.append(item).push_back('\0');
  return Bytes(std::move(text));
}

// Our archive goes first: it then runs even if the image's own fails to unpack, and a bootconfig
// stays at the end, where the kernel looks for it.
void write_boot_image(const GuestRun& run, const std::string& key, const fs::path& path) {
  const ImagePath home(kGuestHome);
  Tree tree;
  lay(tree, home / "init", Entry::file(guest_program(run.arch), 0755));
  lay(tree, ImagePath(kSpareRecorder), Entry::symlink("init"));
  lay(tree, ImagePath(kCaller), Entry::symlink("init"));
  for (size_t i = 0; i < run.trials.size(); ++i) {
    Strings fields{fmt::format("{:.0f}", run.timeout_seconds / 2 + 1), run.trials[i].input};
    fields.insert(fields.end(), run.trials[i].command.begin(), run.trials[i].command.end());
    lay(tree, home / fmt::format("trial{}", i), Entry::file(nul_terminated(fields)));
  }
  lay(tree, home / "key", Entry::file(Bytes(key)));
  lay(tree, home / "command", Entry::file(nul_terminated(run.command)));
  lay(tree, home / "wanted", Entry::file(nul_terminated(run.wanted)));
  const Fd file = open_file(path, O_WRONLY | O_CREAT);
  const Sink sink = [&](std::string_view data) { write_all(file.get(), data, path.native()); };
  write_initrd(tree, {Codec::none}, 0, sink);
  run.initrd.stream(sink);
}

// Puts the guest's pages back in order. A page that the kernel moved may be there twice.
std::string collect_pages(const Bytes& memory, const std::string& key) {
  std::map<uint32_t, std::string> pages;
  memory.stream([&](std::string_view piece) {
    for (; !piece.empty(); piece.remove_prefix(kPageSize)) {
      if (!piece.starts_with(key)) continue;
      const auto number = load_le<uint32_t>(piece, kKeySize);
      const std::string_view data = piece.substr(kPageHeader, kPageSize - kPageHeader)
                                        .substr(0, load_le<uint32_t>(piece, kKeySize + 4));
      if (checksum(number + 1, data) == load_le<uint32_t>(piece, kKeySize + 8)) {
        pages[number] = data;
      }
    }
  });
  std::string stream;
  for (uint32_t number = 0; pages.contains(number); ++number) stream += pages[number];
  return stream;
}

std::map<std::string, std::string> split_records(std::string_view stream) {
  std::map<std::string, std::string> results;
  for (size_t end = stream.find('\0'); end != std::string_view::npos && end + 5 <= stream.size();
       end = stream.find('\0')) {
    const std::string_view data = stream.substr(end + 5, load_le<uint32_t>(stream, end + 1));
    results[std::string(stream.substr(0, end))] += data;
    stream.remove_prefix(end + 5 + data.size());
  }
  return results;
}

std::map<std::string, GuestEntry> parse_listing(std::string_view text) {
  std::map<std::string, GuestEntry> listing;
  const std::vector<std::string_view> fields = split(text, '\0');
  for (size_t i = 0; i + 2 < fields.size(); i += 3) {
    const Strings numbers = words(fields[i + 1]);
    if (numbers.size() != 7 || fields[i].starts_with(kGuestHome)) continue;
    const auto number = [&](size_t n, int base = 10) {
      return static_cast<uint32_t>(parse_number(numbers[n], base).value_or(0));
    };
    GuestEntry& seen = listing[std::string(fields[i])];
    seen.entry.type = type_of_mode(number(0, 8)).value_or(EntryType::file);
    seen.entry.mode = number(0, 8) & 07777;
    seen.entry.uid = number(1);
    seen.entry.gid = number(2);
    seen.entry.unread_size = seen.entry.is_file() ? number(3) : 0;
    seen.entry.major = number(4);
    seen.entry.minor = number(5);
    seen.entry.target = fields[i + 2];
    seen.checksum = number(6);
  }
  return listing;
}

}  // namespace

uint32_t guest_checksum(const Bytes& data) {
  uint32_t sum = 0;
  data.stream([&](std::string_view piece) { sum = checksum(sum, piece); });
  return sum;
}

Bytes guest_program(Arch arch) {
  if (const auto program = find_shipped(to_string(arch) + "/bin/pack-record")) return *program;
  fail(
      "this pack was built without guest programs for {}\n  install gcc-{} (scripts/setup does), "
      "and build pack again",
      to_string(arch), names_of(arch).triplet);
}

GuestResult run_guest(const GuestRun& run) {
  std::random_device random;
  const std::string key = fmt::format("{:08x}{:08x}", random(), random());
  const TempDir scratch;
  write_file(scratch / "kernel", run.kernel);
  write_boot_image(run, key, scratch / "initrd");
  // The root filesystem may take only half of the memory.
  const uint64_t memory = 512 * kMiB + 2 * run.initrd.size() + 5 * run.unpacked_size / 2;
  const MachineOutcome outcome =
      run_machine({run.arch, scratch / "kernel", scratch / "initrd",
                   fmt::format("rdinit={}/init", kGuestHome), memory, run.timeout_seconds});

  GuestResult result;
  result.timed_out = outcome.timed_out;
  result.accelerator = outcome.accelerator;
  result.console = outcome.console;
  std::map<std::string, std::string> records = split_records(collect_pages(outcome.memory, key));
  result.finished = records.contains("end");
  result.listing = parse_listing(records["listing"]);
  result.kernel_log = records["kernel-log"];
  result.status = static_cast<int>(parse_number(records["status"]).value_or(0));
  result.output = records[fmt::format("{}/log", kGuestHome)];
  for (size_t i = 0; i < run.trials.size(); ++i) {
    const std::string name = fmt::format("{}/trial{}", kGuestHome, i);
    const std::optional<uint64_t> status = parse_number(records[name + ".status"]);
    result.trials.push_back({static_cast<int>(status.value_or(1)), !status, records[name]});
  }
  for (const std::string& path : run.wanted) {
    if (records.contains(path)) result.files[path] = std::move(records[path]);
  }
  return result;
}

}  // namespace pack
