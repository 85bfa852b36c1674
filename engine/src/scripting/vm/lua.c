// Lua 5.1.5 as one unit of compilation, so that its parts are inlined into each other, and the
// functions that `engine/build.rs` edits into it.
//
// Each is a quicker way to the result that Redis's Lua gives. None may change what a script sees.

#define luaall_c
#define LUA_CORE
#define LUA_USE_POSIX

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lauxlib.h"
#include "lgc.h"
#include "lobject.h"
#include "lstate.h"
#include "ltable.h"

// Strings have two hashes. The order of a table's keys, which `pairs` and `cjson.encode` show, follows
// from Lua's own, which Redis takes over every byte. It costs several cycles for each, and most strings
// are never keys. So it is computed on first use, and strings are interned by a quicker one.

static __attribute__((noinline)) unsigned int compute_key_hash(TString *string) {
  const unsigned char *bytes = (const unsigned char *)getstr(string);
  unsigned int hash = (unsigned int)string->tsv.len;
  for (size_t left = string->tsv.len; left > 0; left--) {
    hash ^= (hash << 5) + (hash >> 2) + bytes[left - 1];
  }
  string->tsv.key_hash = hash;
  return hash;
}

static inline unsigned int key_hash(TString *string) {
  return string->tsv.key_hash != 0 ? string->tsv.key_hash : compute_key_hash(string);
}

static inline uint64_t load(const char *bytes, size_t len) {
  uint64_t word = 0;
  memcpy(&word, bytes, len);
  return word;
}

static inline uint64_t mix(uint64_t word) {
  __uint128_t product = (__uint128_t)word * 0x9e3779b97f4a7c15u;
  return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

// Covers every byte, or documents that differ only in an id would share a bucket. Loads may overlap.
static inline unsigned int intern_hash(const char *bytes, size_t len) {
  uint64_t hash = mix(len);
  uint64_t last = 0;
  if (len >= 8) {
    for (size_t at = 0; at + 8 < len; at += 8) hash = mix(hash ^ load(bytes + at, 8));
    last = load(bytes + len - 8, 8);
  } else if (len >= 4) {
    last = load(bytes, 4) << 32 | load(bytes + len - 4, 4);
  } else if (len > 0) {
    last = load(bytes, 1) << 16 | load(bytes + len / 2, 1) << 8 | load(bytes + len - 1, 1);
  }
  return (unsigned int)mix(hash ^ last);
}

// The C library takes some hundred nanoseconds to print or read a number, and most are integers.

static void print_integer(char *out, long integer) {
  unsigned long magnitude = integer < 0 ? -(unsigned long)integer : (unsigned long)integer;
  if (integer < 0) *out++ = '-';
  for (unsigned long rest = magnitude; rest >= 10; rest /= 10) out++;
  out[1] = '\0';
  do {
    *out-- = (char)('0' + magnitude % 10);
    magnitude /= 10;
  } while (magnitude > 0);
}

static void print_number(char *out, double number) {
  // From 1e14 on the format has an exponent, and zero has a sign.
  if (number != 0 && fabs(number) < 1e14 && (double)(long)number == number) {
    print_integer(out, (long)number);
  } else {
    sprintf(out, LUA_NUMBER_FMT, number);
  }
}

static double read_number(const char *text, char **end) {
  long integer = 0;
  size_t len = 0;
  // A double holds any 15 digits.
  while (len < 15 && text[len] >= '0' && text[len] <= '9') integer = integer * 10 + (text[len++] - '0');
  if (len == 0 || text[len] != '\0') return strtod(text, end);
  *end = (char *)text + len;
  return (double)integer;
}

// `sprintf` for `string.format`, whose `form` is one conversion.

static void format_integer(char *out, const char *form, long integer) {
  if (strcmp(form, "%ld") == 0) {
    print_integer(out, integer);
  } else {
    sprintf(out, form, integer);
  }
}

static void format_string(char *out, const char *form, const char *text) {
  if (strcmp(form, "%s") == 0) {
    strcpy(out, text);
  } else {
    sprintf(out, form, text);
  }
}

// Copies as much as the buffer has room for, and returns how much is left. Lua copies byte by byte.
static size_t fill_buffer(luaL_Buffer *buffer, const char **bytes, size_t len) {
  size_t room = (size_t)(buffer->buffer + LUAL_BUFFERSIZE - buffer->p);
  size_t copied = len < room ? len : room;
  memcpy(buffer->p, *bytes, copied);
  buffer->p += copied;
  *bytes += copied;
  return len - copied;
}

// The slot of `key` in the array part of `table`, if that is a table and has one.
static inline TValue *array_slot(const TValue *table, const TValue *key) {
  if (!ttistable(table) || !ttisnumber(key)) return NULL;
  double position = nvalue(key);
  if (!(position >= 1 && position <= hvalue(table)->sizearray)) return NULL;
  return (double)(int)position == position ? &hvalue(table)->array[(int)position - 1] : NULL;
}

// Reading and writing an element with no call. They return false where a metamethod may apply.

static inline int get_element(const TValue *table, const TValue *key, TValue *result) {
  const TValue *slot = array_slot(table, key);
  if (slot == NULL || ttisnil(slot)) return 0;
  result->value = slot->value;
  result->tt = slot->tt;
  return 1;
}

static inline int set_element(lua_State *L, const TValue *table, const TValue *key, const TValue *value) {
  TValue *slot = array_slot(table, key);
  if (slot == NULL || (ttisnil(slot) && hvalue(table)->metatable != NULL)) return 0;
  setobj2t(L, slot, value);
  luaC_barriert(L, hvalue(table), value);
  return 1;
}

// Sweeps some buckets of the table of strings. Lua takes a step of the collector for each.
#define SWEEP_STRINGS(L, g) \
  do sweepwholelist(L, &g->strt.hash[g->sweepstrgc++]); \
  while (g->sweepstrgc % 16 != 0 && g->sweepstrgc < g->strt.size)

#include "lapi.c"
#include "lcode.c"
#include "ldebug.c"
#include "ldo.c"
#include "ldump.c"
#include "lfunc.c"
#include "lgc.c"
#include "llex.c"
#include "lmem.c"
#include "lobject.c"
#include "lopcodes.c"
#include "lparser.c"
#include "lstate.c"
#include "lstring.c"
#include "ltable.c"
#include "ltm.c"
#include "lundump.c"
#include "lvm.c"
#include "lzio.c"

// The libraries that scripts get. Those for files, processes and debugging are not even compiled.
#include "lauxlib.c"
#include "lbaselib.c"
#include "lmathlib.c"
#include "lstrlib.c"
#include "ltablib.c"
