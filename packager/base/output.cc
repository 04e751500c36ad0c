#include "base/output.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"

namespace pack::inline base {
namespace {

// Renaming over a device, a pipe or /dev/stdout would replace the name, not what it stands for.
bool must_write_through(const fs::path& path) {
  if (!is_file(path)) return is_present(path);
  return fs::is_symlink(path) &&
         (path.native().starts_with("/dev/") || path.native().starts_with("/proc/"));
}

}  // namespace

Output::Output(fs::path path, std::vector<fs::path> inputs)
    : path_(std::move(path)), inputs_(std::move(inputs)) {
  std::error_code absent;
  const auto is_it = [&](const fs::path& input) { return fs::equivalent(input, path_, absent); };
  if (is_file(path_) && std::ranges::any_of(inputs_, is_it)) refuse_input(path_);
}

void Output::refuse_input(const fs::path& input) {
  fail("output-is-input",
       "{} is an input of this command, which would replace it\n  name another output",
       input.native());
}

const Output& Output::only_over(std::string_view kind, bool (*is_own)(const Bytes&)) const {
  const Bytes old = is_file(path_) && !must_write_through(path_) ? read_file(path_) : Bytes();
  if (old.empty() || is_own(old)) return *this;
  fail("foreign-file", "{} is no {}, and this would replace it\n  name another file",
       path_.native(), kind);
}

void Output::write(std::string_view data, unsigned mode) const {
  write([&](const Sink& sink) { sink(data); }, mode);
}

void Output::write(const std::function<void(const Sink&)>& produce, unsigned mode) const {
  if (!must_write_through(path_)) {
    return replace_file(is_file(path_) && fs::is_symlink(path_) ? fs::canonical(path_) : path_,
                        produce, mode);
  }
  const Fd file = open_file(path_, O_WRONLY | O_CREAT | O_TRUNC, mode);
  produce([&](std::string_view data) { write_all(file.get(), data, path_.native()); });
}

}  // namespace pack::inline base
