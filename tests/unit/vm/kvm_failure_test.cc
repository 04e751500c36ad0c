#include "vm/kvm_failure.h"

#include <fcntl.h>

#include "fetch/stage.h"

namespace pack::vm {
namespace {

using KvmFailures = fetch::Stage;

TEST_F(KvmFailures, CountOnlyForTheSameKernelAndArguments) {
  put({{"one", "a kernel"}, {"two", "another"}});
  const Fd one = open_file("one", O_RDONLY);
  const Fd two = open_file("two", O_RDONLY);
  Machine machine;
  machine.kernel = one.get();
  EXPECT_FALSE(KvmFailure(machine).is_remembered());
  KvmFailure(machine).remember();
  EXPECT_TRUE(KvmFailure(machine).is_remembered());

  Machine other = machine;
  other.kernel = two.get();
  EXPECT_FALSE(KvmFailure(other).is_remembered());
  other = machine;
  other.devices.qemu_arguments = {"-icount", "1"};
  EXPECT_FALSE(KvmFailure(other).is_remembered());

  set_variable("PACK_CACHE_DIR", "/dev/null/cache");
  KvmFailure(machine).remember();
  EXPECT_FALSE(KvmFailure(machine).is_remembered());
}

}  // namespace
}  // namespace pack::vm
