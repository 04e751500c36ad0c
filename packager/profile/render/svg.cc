#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

constexpr double kWidth = 1200;
constexpr double kMargin = 10;
constexpr double kRow = 18;
constexpr double kHeader = 58;
constexpr double kCharacter = 7.3;
constexpr double kNarrowest = 0.3;

struct Box {
  const CallNode* node;
  double x;
  double width;
};

// No smaller change in share gets the full colour, or noise would look like a regression.
constexpr double kLargeChange = 10;

// page/page.css has the same.
const char* colour_of(const ShownFunction& function) {
  constexpr std::array kByKind{"#c9ced6", "#f6b35e", "#7dbdf0", "#d5b0f2", "#86d6a2", "#e3dd7a"};
  if (function.state == ThreadState::running) return kByKind.at(static_cast<size_t>(function.kind));
  return function.state == ThreadState::blocked ? "#9fd8d3" : "#f2a0a8";
}

std::string colour_of_change(double change, double largest) {
  const auto pale = std::lround(235 - 130 * std::sqrt(std::abs(change) / largest));
  return change > 0 ? fmt::format("rgb(245,{0},{0})", pale) : fmt::format("rgb({0},{0},245)", pale);
}

std::string fitted(const std::string& name, double width) {
  const auto room = static_cast<size_t>(std::max(0.0, (width - 6) / kCharacter));
  std::string whole = printable(name);
  if (whole.size() <= room) return whole;
  if (room < 3) return "";
  size_t end = room - 1;
  while (end > 0 && utf8_length(std::string_view(whole).substr(end)) == 0) --end;
  return whole.substr(0, end) + "…";
}

class Drawing {
 public:
  explicit Drawing(const Summary& summary) : summary_(summary), nodes_(summary.call_tree()) {
    std::vector<double> next_x{kMargin};
    for (const CallNode& node : nodes_) {
      // A comparison gives both recordings room, so that what is gone still shows.
      double share = summary.share(node.total);
      if (summary.is_comparison()) share = (share + summary.share_before(node.total)) / 2;
      const Box box{&node, next_x[node.depth], share / 100 * (kWidth - 2 * kMargin)};
      next_x.resize(node.depth + 2);
      next_x[node.depth] += box.width;
      next_x[node.depth + 1] = box.x;
      if (box.width < kNarrowest) continue;
      boxes_.push_back(box);
      height_ = std::max(height_, kHeader + kMargin + kRow * (node.depth + 1));
      largest_change_ = std::max(largest_change_, std::abs(summary.change(node.total)));
    }
  }

  std::string svg() const {
    std::string text = fmt::format(
        R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="12" fill="#16181d">
<title>{2}</title>
<rect width="{0}" height="{1}" fill="#fff"/>
<text x="{3}" y="22" font-size="15">{2}</text>
{4})",
        kWidth, height_, xml_text(summary_.headline()), kMargin, legend());
    for (const Box& box : boxes_) text += draw(box);
    return text + "</svg>\n";
  }

 private:
  std::string legend() const {
    std::map<std::string, std::string> keys;
    for (const Box& box : boxes_) {
      const ShownFunction& function = summary_.functions[box.node->function];
      keys[function.category()] = colour_of(function);
    }
    if (summary_.is_comparison()) {
      keys = {{"more", colour_of_change(1, 1)}, {"less", colour_of_change(-1, 1)}};
    }
    std::string text;
    double x = kMargin;
    for (const auto& [name, colour] : keys) {
      text += fmt::format(
          R"(<rect x="{:.0f}" y="33" width="12" height="12" fill="{}"/><text x="{:.0f}" y="43">{}</text>)"
          "\n",
          x, colour, x + 17, name);
      x += 34 + kCharacter * static_cast<double>(name.size());
    }
    return text;
  }

  std::string draw(const Box& box) const {
    const CallNode& node = *box.node;
    const Summary::Function& function = summary_.functions[node.function];
    const double y = height_ - kMargin - kRow * (node.depth + 1);
    std::string tip = fmt::format("{} ({}, {:.2f}%", function.name, summary_.describe(node.total),
                                  summary_.share(node.total));
    if (summary_.is_comparison())
      tip += fmt::format("; was {:.2f}%", summary_.share_before(node.total));
    const std::string label = fitted(function.name, box.width);
    return fmt::format(
        R"(<g><title>{}</title><rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" rx="2" fill="{}"/>{}</g>)"
        "\n",
        xml_text(tip + ") " + function.object), box.x, y, box.width - (box.width > 2 ? 1 : 0),
        kRow - 1,
        summary_.is_comparison() ? colour_of_change(summary_.change(node.total), largest_change_)
                                 : colour_of(function),
        label.empty() ? ""
                      : fmt::format(R"(<text x="{:.1f}" y="{}">{}</text>)", box.x + 3, y + 13,
                                    xml_text(label)));
  }

  const Summary& summary_;
  std::vector<CallNode> nodes_;
  std::vector<Box> boxes_;
  double height_ = kHeader + kMargin;
  double largest_change_ = kLargeChange;
};

}  // namespace

std::string svg_flame_graph(const Summary& summary) {
  return Drawing(summary).svg();
}

}  // namespace pack::profile
