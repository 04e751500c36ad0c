#include "base/xml.h"

#include "base/text.h"

namespace pack::inline base {

// XML cannot hold most control characters even as references, nor U+FFFE and U+FFFF.
std::string xml_text(std::string_view text) {
  std::string escaped = printable(text, "\n");
  for (const auto& [from, to] : {std::pair("&", "&amp;"),
                                 {"<", "&lt;"},
                                 {">", "&gt;"},
                                 {"\"", "&quot;"},
                                 {"\n", "&#10;"},
                                 {"\xEF\xBF\xBE", "\\ufffe"},
                                 {"\xEF\xBF\xBF", "\\uffff"}}) {
    escaped = replace_all(escaped, from, to);
  }
  return escaped;
}

}  // namespace pack::inline base
