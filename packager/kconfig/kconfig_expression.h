#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "formats/kernel/config.h"

// The expressions of Kconfig files, as in Documentation/kbuild/kconfig-language.rst.

namespace pack::kconfig {

// Names, operators, quoted strings and whole $(...) macros. A comment is left out.
Strings kconfig_tokens(std::string_view line);

class KconfigExpression {
 public:
  explicit KconfigExpression(Strings tokens = {}) : tokens_(std::move(tokens)) {}

  // An empty expression is `yes`. What rests on a macro, which asks the toolchain, is `unknown`.
  Support evaluate(const KernelConfig& config) const;
  // The parts that must all hold.
  std::vector<KconfigExpression> conjuncts() const;
  // The options that it names.
  Strings options() const;
  std::string str() const;

 private:
  Strings tokens_;
};

}  // namespace pack::kconfig
