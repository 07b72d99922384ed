/* Writing JSON values. Numbers do not go through Jansson, which has no room for a 64-bit seed. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

bool is_utf8(const char *text);

/* These write null for what JSON cannot hold: text that is not UTF-8, infinities and NaN. */
void print_json_string(FILE *out, const char *text, size_t size);
void print_json_number(FILE *out, double value);

/* Adds a field with a date or a message to an open object, unless `text` is NULL. */
void print_json_field(FILE *out, const char *name, const char *text);

/* Writes "1,2,3": the inside of a JSON array, and the form that --ids takes. */
void print_ids(FILE *out, const int32_t *ids, size_t count);

/* Opens an object with the fields that all commands share: prompt, text and tokens. */
void print_json_start(FILE *out, size_t prompt, const char *text, size_t size, const int32_t *ids,
                      size_t count);

#endif
