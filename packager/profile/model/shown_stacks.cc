#include "profile/model/shown_stacks.h"

#include <array>

namespace pack::profile {

std::string to_string(FrameKind kind) {
  constexpr std::array kNames{"thread",     "user",         "kernel",
                              "guest user", "guest kernel", "hypervisor"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string to_string(ThreadState state) {
  return std::array{"running", "blocked", "preempted"}.at(static_cast<size_t>(state));
}

std::string to_string(View view) {
  return std::array{"cpu", "wait", "wall"}.at(static_cast<size_t>(view));
}

std::string ShownFunction::category() const {
  return state == ThreadState::running ? to_string(kind) : to_string(state);
}

uint32_t ShownStacks::index_of(const ShownFunction& function) {
  const uint32_t index = interner_.index_of(
      function, hash_of_items(function.name) + hash_of_items(function.object) * 3);
  if (!function.is_inlined) functions_[index].is_inlined = false;
  return index;
}

void ShownStacks::turn_to(const Profile& profile) {
  profile_ = &profile;
  of_frame_.clear();
  of_thread_.clear();
  for (const Profile::Frame& frame : profile.frames) {
    of_frame_.push_back(index_of({profile.functions[frame.function], frame.is_inlined}));
  }
  for (const Profile::Thread& thread : profile.threads) {
    of_thread_.push_back(index_of({{thread.name, "", FrameKind::thread}, false}));
  }
}

uint64_t ShownStacks::key_of(const Profile::Sample& sample) const {
  return uint64_t{of_thread_[sample.thread]} << 34 | uint64_t{sample.stack} << 2 |
         static_cast<uint64_t>(sample.state);
}

std::vector<ShownStacks::Frame> ShownStacks::frames_of(const Profile::Sample& sample) {
  const auto label = [&](const std::string& text, FrameKind kind, ThreadState state) {
    return Frame{index_of({{"[" + text + "]", "[" + text + "]", kind}, false, state})};
  };
  const Profile::Stack& stack = profile_->stacks[sample.stack];
  std::vector<Frame> frames;
  frames.reserve(stack.size() + 2);
  frames.push_back({of_thread_[sample.thread]});
  if (functions_[of_frame_[stack.back()]].kind == FrameKind::guest_kernel) {
    frames.push_back(label("guest kernel", FrameKind::guest_kernel, ThreadState::running));
  }
  for (const uint32_t frame : stack) frames.push_back({of_frame_[frame], &profile_->frames[frame]});
  if (sample.state != ThreadState::running) {
    frames.push_back(label(to_string(sample.state), FrameKind::kernel, sample.state));
  }
  return frames;
}

std::vector<uint32_t> ShownStacks::functions_of(const Profile::Sample& sample) {
  const std::vector<Frame> frames = frames_of(sample);
  std::vector<uint32_t> functions(frames.size());
  std::ranges::transform(frames, functions.begin(), &Frame::function);
  return functions;
}

const std::string& ShownStacks::file_of(const Frame& frame) const {
  static const std::string none;
  return frame.source != nullptr && frame.source->line > 0 ? profile_->files[frame.source->file]
                                                           : none;
}

bool ShownStacks::is_before(const std::vector<ShownFunction>& functions,
                            const std::vector<uint32_t>& a, const std::vector<uint32_t>& b) {
  const auto [left, right] = std::ranges::mismatch(a, b);
  if (left == a.end() || right == b.end()) return right != b.end();
  return std::tie(functions[*left].name, *left) < std::tie(functions[*right].name, *right);
}

}  // namespace pack::profile
