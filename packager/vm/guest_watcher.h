#pragma once

#include "vm/channel.h"
#include "vm/console_text.h"
#include "vm/guest_run.h"
#include "vm/qemu.h"

namespace pack::vm {

// The host's side of one run: it hears the console and the channel, tells the guest when it is up,
// and keeps the time limits.
class GuestWatcher final : public MachineWatcher {
 public:
  GuestWatcher(const GuestRun& run, const std::string& key);

  void on_console(std::string_view text) override;
  int input() const override;
  State look(const GuestMemory& memory, double seconds) override;
  void look_at_remains(const GuestMemory& memory) override;
  void on_crash(const std::string& errors) override;

  GuestResult take_result();

 private:
  void receive(std::string_view name, std::string_view part);
  void receive_output(bool is_error, std::string_view part);
  void receive_requested(const std::string& path, std::string_view part);
  void guide_init(double seconds);
  bool is_late(double seconds) const;
  std::vector<Diagnostic> shortfalls();

  const GuestRun& run_;
  Channel channel_;
  ConsoleText console_;
  GuestResult result_;
  // The results that are simply kept, by name.
  std::map<std::string, std::string> records_;
  std::map<std::string, Spool> arriving_;
  Strings bad_modules_;
  bool is_abandoned_ = false;
  // In seconds since QEMU started.
  double now_ = 0;
  double last_search_ = 0;
  double last_console_ = 0;
  double init_start_ = 0;
};

}  // namespace pack::vm
