// perf's -F is for every event. A tracepoint fires in bursts, which a frequency follows too slowly,
// and takes no rate of its own. Without -F it is recorded at every hit, so then each of the other
// events must be given the frequency.

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "guest.h"

// `cycles:u` has the same form, so tracefs decides.
static bool is_tracepoint(const char* event) {
  const size_t size = strcspn(event, ":/,{}");
  char pattern[PATH_MAX];
  snprintf(pattern, sizeof pattern, "/sys/kernel/{,debug/}tracing/events/%.*s/", (int)size, event);
  glob_t found;
  if (size == 0 || event[size] != ':' || glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found)) {
    return false;
  }
  globfree(&found);
  return true;
}

// Of the event at the start of a list, with its terms and modifiers.
static size_t length_of(const char* event) {
  size_t size = 0;
  for (bool is_in_terms = false; event[size] != '\0'; ++size) {
    if (!is_in_terms && strchr(",}", event[size]) != NULL) break;
    is_in_terms = is_in_terms != (event[size] == '/');
  }
  return size;
}

// The braces, commas and modifiers of groups that come before the next event.
static size_t length_of_gap(const char* at) {
  const size_t group_end = *at == '}' ? strcspn(at, ",") : 0;
  return group_end + strspn(at + group_end, ",{ ");
}

bool has_tracepoint(const char* list) {
  for (const char* at = list; *(at += length_of_gap(at)) != '\0'; at += length_of(at)) {
    if (is_tracepoint(at)) return true;
  }
  return false;
}

// In {a,b}:S only the first takes samples.
static bool rides_with_leader(const char* list, const char* event) {
  const char* end = event + strcspn(event, "{}");
  return *end == '}' && memchr(end, 'S', strcspn(end, ",")) != NULL && event > list &&
         event[-1] != '{';
}

const char* with_frequency(const char* list, const char* frequency) {
  struct Buffer result = {0};
  for (const char* at = list; *at != '\0';) {
    const char* event = at + length_of_gap(at);
    const char* end = event + length_of(event);
    const bool keeps_its_rate = event == end || is_tracepoint(event) ||
                                strncmp(event, "mem:", 4) == 0 || rides_with_leader(list, event);
    const char* rest = keeps_its_rate ? end : event + strcspn(event, ":/,}");
    append(&result, at, (size_t)(rest - at));
    if (!keeps_its_rate) {
      // Of two terms that set the rate, perf takes the later, which is then the user's.
      char term[64];
      snprintf(term, sizeof term, "/freq=%s%s", frequency,
               *rest != '/'     ? "/"
               : rest[1] != '/' ? ","
                                : "");
      append(&result, term, strlen(term));
      if (rest < end) append(&result, rest + 1, (size_t)(end - rest - 1));
    }
    at = end;
  }
  append(&result, "", 1);
  return result.data;
}
