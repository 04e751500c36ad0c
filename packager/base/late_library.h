#pragma once

namespace pack {

// A shared library that is loaded when it is first needed, and stays. libcurl and libdebuginfod
// bring thirty others, which would double the time that every command takes to start.
class LateLibrary {
 public:
  explicit LateLibrary(const char* soname);

  // Becomes a pointer to a function of whatever type it is assigned to.
  struct Symbol {
    void* address;

    template <typename Function>
    operator Function*() const {  // NOLINT(*-explicit-*)
      return reinterpret_cast<Function*>(address);
    }
  };
  Symbol operator[](const char* name) const;

 private:
  void* handle_;
};

}  // namespace pack
