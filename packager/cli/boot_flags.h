#pragma once

#include "cli/command.h"
#include "verify/guest_command.h"

namespace pack::cli {

constexpr const char* kKernelToBootHelp =
    "The kernel to boot; default that of a build directory, a UKI or an IGVM file";

// The flags of every command that boots an image.
struct BootFlags {
  bool own_init = false;
  bool no_own_init = false;
  std::string ready;
  std::string append;
  Strings disks;
  Strings forwards;
  Strings files_to_get;
  Strings qemu_arguments;
  std::string memory;
  std::string cpus;
  // Each command lists these two itself, with its own words.
  std::string timeout;
  std::string kernel;

  Parameters after(const Parameters& own, bool with_choice_of_init = true);
  verify::BootSettings settings() const;
};

// Adds the defaults that the image's build recorded, and says which they are.
verify::BootSettings with_defaults(const verify::BootSettings& given,
                                   const verify::OpenedImage& image);

// `given`, or else IMAGE-JOB.
fs::path output_folder(const std::string& given, const std::string& image, const std::string& job);

// The place for the files of --get. It fails at once if one would replace an input.
class GuestFiles {
 public:
  GuestFiles(fs::path folder, const std::string& image, const verify::BootSettings& settings);
  void save(const std::map<std::string, Bytes>& received) const;
  // Also prints an error for each that is missing. Returns whether there was none.
  bool save(const verify::FilesFromGuest& files) const;

 private:
  fs::path folder_;
  std::vector<fs::path> inputs_;
};

// Passes on what a command in the guest prints.
void print_guest_output(bool is_error, std::string_view text);

}  // namespace pack::cli
