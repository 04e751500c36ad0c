#include "cli/boot_flags.h"

#include <unistd.h>

#include "base/interrupt.h"
#include "base/output.h"
#include "cli/console.h"

namespace pack::cli {

Parameters BootFlags::after(const Parameters& own, bool with_choice_of_init) {
  Parameters of_init{{"--own-init", &own_init,
                      fmt::format("{} the image's init: /init, or /sbin/init in a root filesystem",
                                  with_choice_of_init ? "Start" : "This command always starts")}};
  if (with_choice_of_init) {
    of_init.push_back({"--no-own-init", &no_own_init, "Do not, though the manifest says so"});
  }
  return joined(
      joined(own, of_init),
      {{"--ready", &ready, "That init is up once the console has printed this", "TEXT"},
       {"--append", &append, "More for the kernel's command line", "TEXT"},
       {"--disk", &disks, "A virtio disk, which only FILE,rw lets the guest change; repeatable",
        "FILE"},
       {"--forward", &forwards, "Lead a TCP port of 127.0.0.1 into the guest; repeatable",
        "HOST_PORT:GUEST_PORT"},
       {"--get", &files_to_get, "Bring this file back at the end; repeatable", "GUEST_PATH"},
       {"--qemu-arg", &qemu_arguments, "One more word for QEMU; repeatable", "ARG"},
       {"--memory", &memory, "Default: what an IGVM file says, else plenty", "SIZE"},
       {"--cpus", &cpus, "Default: what a Linux-direct IGVM file says, else 1", "N"}});
}

verify::BootSettings BootFlags::settings() const {
  if (no_own_init && (own_init || !ready.empty())) {
    fail("usage", "--no-own-init and {} contradict each other\n  pass one of them",
         own_init ? "--own-init" : "--ready");
  }
  verify::BootSettings settings;
  const auto add = [&](const std::string& name, const Strings& texts) {
    for (const std::string& text : texts) blame({"--" + name}, [&] { settings.add(name, text); });
  };
  if (own_init || no_own_init) add("own-init", {own_init ? "true" : "false"});
  for (const auto& [name, text] : {std::pair("ready", ready),
                                   {"append", append},
                                   {"memory", memory},
                                   {"cpus", cpus},
                                   {"timeout", timeout},
                                   {"kernel", kernel}}) {
    if (!text.empty()) add(name, {text});
  }
  add("disk", disks);
  add("forward", forwards);
  add("get", files_to_get);
  add("qemu-arg", qemu_arguments);
  return settings;
}

verify::BootSettings with_defaults(const verify::BootSettings& given,
                                   const verify::OpenedImage& image) {
  if (!image.record) return given;
  verify::BootSettings settings = given.over(image.record->boot);
  if (const std::string flags = settings.as_flags(given); !flags.empty()) {
    note("booting", "the manifest's `boot` adds {}", flags);
  }
  return settings;
}

fs::path output_folder(const std::string& given, const std::string& image, const std::string& job) {
  if (!given.empty()) return given;
  const fs::path build = (fs::path(image) / "").lexically_normal().parent_path();
  return has({"", ".", ".."}, build.filename().native()) ? job : build.native() + "-" + job;
}

GuestFiles::GuestFiles(fs::path folder, const std::string& image,
                       const verify::BootSettings& settings)
    : folder_(std::move(folder)), inputs_(settings.host_files()) {
  inputs_.emplace_back(image);
  if (is_dir(image)) {
    for (const std::string& name : list_directory(image)) inputs_.push_back(fs::path(image) / name);
  }
  for (const std::string& path : settings.files_to_get()) {
    const Output refuses_inputs(folder_ / fs::path(path).filename(), inputs_);
  }
}

void GuestFiles::save(const std::map<std::string, Bytes>& received) const {
  for (const auto& file : received) {
    make_directories(folder_);
    const fs::path place = folder_ / fs::path(file.first).filename();
    Output(place, inputs_).write([&](const Sink& sink) { file.second.stream(sink); });
    note("file-from-guest", "the guest's {} is in {}", file.first, place.native());
  }
}

bool GuestFiles::save(const verify::FilesFromGuest& files) const {
  save(files.received);
  for (const auto& [path, reason] : files.missing) {
    console().add_error("not-in-guest", fmt::format("cannot get {}: {}", path, reason));
  }
  return files.missing.empty();
}

void print_guest_output(bool is_error, std::string_view text) {
  try {
    write_all(is_error ? STDERR_FILENO : STDOUT_FILENO, text, "the command's output");
  } catch (const Error&) {
    // Ctrl-C may have ended its reader, and must not cost the recording.
    if (!is_interrupt_waiting()) throw;
  }
}

}  // namespace pack::cli
