#include "json.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#define MESSAGE_SIZE 2048

bool is_utf8(const char *text)
{
    json_t *string = json_string(text);
    const bool valid = string != NULL;
    json_decref(string);
    return valid;
}

void print_json_string(FILE *out, const char *text, size_t size)
{
    json_t *string = json_stringn(size ? text : "", size);
    (void)json_dumpf(string ? string : json_null(), out, JSON_ENCODE_ANY);
    json_decref(string);
}

void print_json_number(FILE *out, double value)
{
    if (isfinite(value))
        fprintf(out, "%.9g", value); /* enough to restore an f32 */
    else
        fputs("null", out);
}

/* A message may quote the start of a text, and so a part of a character, which is left out. */
static void print_whole_characters(FILE *out, const char *text)
{
    char kept[MESSAGE_SIZE];
    size_t size = 0;
    for (size_t count; *text && size + 4 < sizeof kept; text += count) {
        for (count = 1; count < 4 && *text & 0x80 && (text[count] & 0xc0) == 0x80;)
            count++;
        memcpy(kept + size, text, count);
        kept[size + count] = '\0';
        size += is_utf8(kept + size) ? count : 0;
    }
    print_json_string(out, kept, size);
}

void print_json_field(FILE *out, const char *name, const char *text)
{
    if (!text)
        return;
    fprintf(out, ",\"%s\":", name);
    print_whole_characters(out, text);
}

void print_ids(FILE *out, const int32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%" PRId32, i ? "," : "", ids[i]);
}

void print_json_start(FILE *out, size_t prompt, const char *text, size_t size, const int32_t *ids,
                      size_t count)
{
    fprintf(out, "{\"prompt\":%zu,\"text\":", prompt);
    print_json_string(out, text, size);
    fputs(",\"tokens\":[", out);
    print_ids(out, ids, count);
    fputc(']', out);
}
