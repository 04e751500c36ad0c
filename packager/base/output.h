#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/file_list.h"

namespace pack::inline base {

// A file or directory that the user asked for. It is written whole or not at all, never over an
// input of the command, and never over what is not pack's own.
class Output {
 public:
  // Fails if `path` is one of the `inputs`. Those that name no file, such as "", do not count.
  Output(fs::path path, std::vector<fs::path> inputs);

  // Fails if a file with contents is there, and `is_own` does not take it for this `kind`.
  const Output& only_over(std::string_view kind, bool (*is_own)(const Bytes&)) const;

  void write(std::string_view data, unsigned mode = 0666) const;
  void write(const std::function<void(const Sink&)>& produce, unsigned mode = 0666) const;

  // Adds a folder of many files, and returns the paths of all that it holds. Files that are in
  // place already, byte for byte, are left there: writing and removing them would double a rebuild.
  using AddFolder = std::function<std::set<std::string>(const std::string& name, const FileList&)>;

  struct Directory {
    // This file goes first and comes last, so the directory is whole if it is there.
    std::string marker;
    // The relative paths that an earlier run wrote. Those go, and all else stays.
    std::function<std::set<std::string>()> own_paths;
    // Writes into an empty folder, and returns whether that is to be published.
    std::function<bool(const fs::path& draft, const AddFolder&)> fill;
    // In this folder of the draft, a foreign file is an error, since it would pass for an output.
    std::string exact_folder{};
    // The marker was lost, so what this run writes is taken to be what the last one wrote.
    bool claims_its_names = false;
  };
  // Waits for any other pack that writes there.
  void write(const Directory& contents) const;

 private:
  [[noreturn]] static void refuse_input(const fs::path& input);

  fs::path path_;
  std::vector<fs::path> inputs_;
};

// Where the output in this canonical directory is written first.
fs::path draft_beside(const fs::path& directory);

}  // namespace pack::inline base
