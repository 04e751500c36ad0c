#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent.h"

static struct Buffer all;

void read_orders(void) {
  char piece[4096];
  const int fd = open(GUEST_ORDERS, O_RDONLY | O_CLOEXEC);
  if (fd < 0) halt();
  for (ssize_t count = 0; (count = read(fd, piece, sizeof piece)) > 0;) {
    append(&all, piece, (size_t)count);
  }
  close(fd);
}

// The value of the first such order from `*at` on, which moves past it.
static char* next_order(const char* name, size_t* at) {
  const size_t length = strlen(name);
  while (*at < all.size) {
    char* text = all.data + *at;
    *at += strlen(text) + 1;
    if (strncmp(text, name, length) == 0 && text[length] == '=') return text + length + 1;
  }
  return NULL;
}

const char* order(const char* name) {
  size_t at = 0;
  return next_order(name, &at);
}

long order_number(const char* name) {
  const char* value = order(name);
  return value != NULL ? strtol(value, NULL, 10) : 0;
}

char** orders(const char* name) {
  struct Buffer list = {0};
  size_t at = 0;
  for (char* value = NULL; (value = next_order(name, &at)) != NULL;) {
    append(&list, &value, sizeof value);
  }
  append(&list, NULL, sizeof(char*));
  return (char**)list.data;
}
