#include "fuzz.h"
#include "kconfig/capabilities.h"
#include "kconfig/fragment.h"

void pack::fuzz(const Bytes& input) {
  const KernelConfig config = KernelConfig::parse(input, "config");
  const KernelConfig again = KernelConfig::parse(Bytes(config.text()), "again");
  require(again.text() == config.text(), "the text of a config reads back as itself");
  config.value("LOCALVERSION");
  for (const char* capability : {"sampling", "kernel-stacks", "syscall-tracing", "debug-info"}) {
    require(kconfig::judge(config, capability).support == kconfig::judge(again, capability).support,
            "the text of a config is judged as the config is");
    kconfig::plan_fragment(config, {capability});
  }
}
