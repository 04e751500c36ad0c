#pragma once

#include <string>
#include <vector>

#include "formats/perfdata/recording.h"
#include "symbols/bundle/bundle.h"

namespace pack::symbols {

// Something whose symbols a recording's stacks may need.
struct SymbolNeed {
  enum class What { file, module, vdso, kernel, guest_kernel };

  What what = What::file;
  // A path, a module's name, or a kernel's release.
  std::string name;
  // Empty where the recording has none.
  std::string build_id;
  // Of the kernel that it ran on.
  std::string kernel_id{};
  std::string kernel_release{};
  // Of a file that has no build id, if it is known.
  std::optional<uint64_t> code_checksum{};

  BundleItem::Kind kind() const;
  bool is_identified() const { return !build_id.empty() || code_checksum; }
  std::string str() const;
  auto operator<=>(const SymbolNeed&) const = default;
};

// Where the recording does not identify the file, this host's copy does, if it is the one that ran.
SymbolNeed file_need(const Recording& recording, const RecordedFile& file, bool use_host);
// With `--buildid-mmap`, which is the default of new perf, the vDSO gets no build id. It comes with
// the kernel, of which a recording of user code alone has no build id either. That is known all
// the same if this boot of this host was recorded.
SymbolNeed vdso_need(const Recording& recording, const RecordedFile& vdso);
// The recorded build id, or for the vDSO of the kernel that pack runs on, that one's. Else empty.
std::string certain_id(const SymbolNeed& need);

// What samples and their call chains hit. Where a sample has a copy of the stack instead, any file
// of its process may be a caller.
std::vector<SymbolNeed> needs_of(const Recording& recording);

// The keys in `bundle` that could be meant: by build id or checksum, or for want of both by path or
// name.
Strings keys_for(const SymbolNeed& need, const Bundle& bundle);

}  // namespace pack::symbols
