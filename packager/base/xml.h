#pragma once

#include <string>
#include <string_view>

namespace pack::inline base {

// `text` as the content of an element or attribute of XML, SVG or HTML.
std::string xml_text(std::string_view text);

}  // namespace pack::inline base
