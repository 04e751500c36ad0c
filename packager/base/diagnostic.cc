#include "base/diagnostic.h"

#include <fmt/core.h>

#include "base/secrets.h"
#include "base/text.h"

namespace pack::inline base {

std::string Origin::str() const {
  return line > 0 ? fmt::format("{}:{}", file, line) : file;
}

Diagnostic Diagnostic::from_message(DiagnosticId id, Severity severity, const Origin& place,
                                    std::string_view message) {
  size_t end = message.size();
  while (end > 0) {
    const size_t start = message.rfind('\n', end - 1);
    const std::string_view line = message.substr(start + 1, end - start - 1);
    if (start == std::string_view::npos || !line.starts_with("  ") || line.starts_with("  |"))
      break;
    end = start;
  }
  const std::string cure = replace_all(message.substr(end), "\n  ", "\n");
  return {std::string(id.name),
          severity,
          {without_secrets(place.file), place.line},
          without_secrets(std::string(message.substr(0, end))),
          without_secrets(cure.empty() ? "" : cure.substr(1))};
}

std::string Diagnostic::message() const {
  return (place.file.empty() ? "" : place.str() + ": ") + cause +
         (cure.empty() ? "" : replace_all("\n" + cure, "\n", "\n  "));
}

}  // namespace pack::inline base
