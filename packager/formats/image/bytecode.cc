#include "formats/image/bytecode.h"

#include <algorithm>

namespace pack::inline formats {

bool has_bytecode_of_time(const FileSystem& root, const ImagePath& source, const FileTime& time) {
  if (!source.str().ends_with(".py")) return false;
  const ImagePath folder = source.parent() / "__pycache__";
  // NAME.py is compiled to NAME.INTERPRETER.pyc.
  const std::string start = source.name().substr(0, source.name().size() - 2);
  return std::ranges::any_of(root.list(folder.str()), [&](const std::string& name) {
    if (!name.starts_with(start) || !name.ends_with(".pyc")) return false;
    // PEP 552: the magic number, flags that are 0 unless it goes by a hash, and the time.
    const Bytes compiled = root.read((folder / name).str()).value_or(Bytes());
    return compiled.size() >= 12 && load_le<uint32_t>(compiled.view(), 4) == 0 &&
           load_le<uint32_t>(compiled.view(), 8) == static_cast<uint32_t>(time.seconds);
  });
}

}  // namespace pack::inline formats
