#include "profile/model/profile.h"

#include "base/error.h"

namespace pack::profile {

Profile in_view(Profile profile, View view) {
  if (view == View::cpu) {
    if (!profile.samples.empty()) return profile;
    fail("no-samples", "{} has no samples on a processor, only waits\n  pass --view wait",
         profile.name);
  }
  if (!profile.has_waits()) {
    fail("not-recorded",
         "--view: {} has no waits\n  record with `pack-record --wall` or `pack profile --wall`",
         profile.name);
  }
  profile.view = view;
  profile.event = view == View::wait ? "wait" : "wall";
  profile.counts_time = true;
  profile.quality = view == View::wait ? profile.wait_quality : profile.wall_quality;
  profile.samples = profile.wall;
  std::erase_if(profile.samples, [&](const Profile::Sample& sample) {
    return view == View::wait && sample.state == ThreadState::running;
  });
  if (profile.samples.empty()) {
    fail("no-samples", "no thread that is shown of {} ever waited\n  pass --view cpu",
         profile.name);
  }
  return profile;
}

}  // namespace pack::profile
