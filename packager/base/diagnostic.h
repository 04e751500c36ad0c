#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace pack::inline base {

// The place that asked for something: a line of a file, or a flag (then `line` is 0).
struct Origin {
  std::string file;
  int line = 0;

  std::string str() const;
  bool operator==(const Origin&) const = default;
};

// A word of a manifest, with its place for errors that come later.
struct Located {
  std::string text;
  Origin origin;
};

// Names a kind of diagnostic. Scripts rely on these names, and docs/diagnostics.md lists them.
struct DiagnosticId {
  consteval DiagnosticId(const char* text) : name(text) {  // NOLINT(*-explicit-*)
    if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") != std::string_view::npos) {
      throw std::invalid_argument("an id comes before the message");
    }
  }

  std::string_view name;
};

// What is wrong and what to do about it, before it is known how much that matters.
struct Fault {
  std::string cause;
  std::string cure;
  auto operator<=>(const Fault&) const = default;
};

enum class Severity { note, warning, error };

// Anything that pack has to tell besides its result. Only cli/ prints one.
struct Diagnostic {
  std::string id;
  Severity severity = Severity::error;
  Origin place;
  std::string cause;
  // It may have several lines, or none.
  std::string cure;

  // In code, a message is written as it is printed: the cure follows on lines that are indented by
  // two spaces. Lines that quote a program, with a bar after those spaces, belong to the cause.
  static Diagnostic from_message(DiagnosticId id, Severity severity, const Origin& place,
                                 std::string_view message);
  // That form again, with the place in front.
  std::string message() const;
};

}  // namespace pack::inline base
