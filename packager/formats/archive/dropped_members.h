#pragma once

#include "formats/archive/initrd.h"

namespace pack::inline formats {

// The members of an initrd that the kernel did not make. Whether that costs a file shows only at
// the end.
class DroppedMembers {
 public:
  struct Dropped {
    // Its number among the initrd's problems.
    size_t problem;
    std::string place;
    Member member;
    std::string obstacle;
    bool comes_again = false;
  };

  void add(Dropped dropped);
  void note_made(const Member& member);
  // Rewrites the problems of those that cost none.
  void excuse_harmless(Initrd& initrd) const;

 private:
  std::vector<Dropped> dropped_;
  // Places in `dropped_` by name, until a member of that name is made.
  std::multimap<std::string, size_t> waiting_;
};

}  // namespace pack::inline formats
