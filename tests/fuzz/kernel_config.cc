#include "fuzz.h"
#include "kernel/capabilities.h"

void pack::fuzz(const Bytes& input) {
  const KernelConfig config = KernelConfig::parse(input, "config");
  const KernelConfig again = KernelConfig::parse(Bytes(config.text()), "again");
  require(again.text() == config.text(), "the text of a config reads back as itself");
  config.value("LOCALVERSION");
  for (const char* capability : {"sampling", "kernel-stacks", "syscall-tracing", "debug-info"}) {
    const Arch arch = config.arch().value_or(Arch::x86_64);
    require(judge(config, capability, arch).support == judge(again, capability, arch).support,
            "the text of a config is judged as the config is");
  }
}
