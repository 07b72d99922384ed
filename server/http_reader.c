#include "http_reader.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define TOKEN DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ!#$%&'*+-.^_`|~"
#define BLANKS " \t"

#define malformed(f, what) refuse(f, 400, NULL, "this is not an HTTP/1.1 request: %s", what)

static const char *const field_names[FIELD_COUNT] = {
    [FIELD_HOST] = "Host",
    [FIELD_ORIGIN] = "Origin",
    [FIELD_AUTHORIZATION] = "Authorization",
    [FIELD_CORS_HEADERS] = "Access-Control-Request-Headers",
    [FIELD_LENGTH] = "Content-Length",
    [FIELD_TRANSFER] = "Transfer-Encoding",
    [FIELD_ENCODING] = "Content-Encoding",
    [FIELD_EXPECT] = "Expect",
};

void http_request_free(http_request *r)
{
    free(r->method);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        free(r->fields[i]);
    buffer_free(&r->body);
    *r = (http_request){0};
}

/* ---- The head ---- */

static bool read_start(http_request *r, const char *line, fault *f)
{
    if (!*line) /* some clients end a body with one line break too many */
        return true;
    const size_t method = strspn(line, TOKEN);
    const char *version = method && line[method] == ' ' && line[method + 1] == '/'
                              ? strchr(line + method + 1, ' ')
                              : NULL;
    if (!version || (strcmp(version, " HTTP/1.1") != 0 && strcmp(version, " HTTP/1.0") != 0))
        return malformed(f, "its first line is not like POST /v1/completions HTTP/1.1");
    if (!(r->method = strdup(line)))
        return out_of_memory(f);
    char *path = r->method + method + 1;
    r->method[method] = path[strcspn(path, "? ")] = '\0';
    r->path = path;
    r->closes = r->is_http_1_0 = strcmp(version, " HTTP/1.0") == 0;
    r->next = PART_FIELDS;
    return true;
}

static bool read_field(http_request *r, char *line, fault *f)
{
    const size_t name = strspn(line, TOKEN);
    if (!name || line[name] != ':')
        return malformed(f, "a header is not like Name: value");
    line[name] = '\0';
    char *value = line + name + 1 + strspn(line + name + 1, BLANKS);
    for (char *end = value + strlen(value); end > value && strchr(BLANKS, end[-1]);)
        *--end = '\0';

    if (strcasecmp(line, "Connection") == 0)
        r->closes |= strcasestr(value, "close") != NULL;
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (strcasecmp(line, field_names[i]) != 0)
            continue;
        if (r->fields[i])
            return refuse(f, 400, NULL, "the header %s is given twice", field_names[i]);
        return (r->fields[i] = strdup(value)) || out_of_memory(f);
    }
    return true;
}

/* Takes the size of the body, or of its next chunk. */
static bool expect_bytes(http_request *r, unsigned long long size, fault *f)
{
    if (size > MAX_BODY_BYTES - r->body.size)
        return refuse(f, 413, "request_too_large", "a request may have at most %d MiB",
                      MAX_BODY_BYTES >> 20);
    r->left = (size_t)size;
    r->next = size ? PART_BODY : r->fields[FIELD_TRANSFER] ? PART_TRAILER : PART_NONE;
    return true;
}

static bool is_absent_or(const char *value, const char *word)
{
    return !value || strcasecmp(value, word) == 0;
}

static bool end_head(http_request *r, fault *f)
{
    const char *length = r->fields[FIELD_LENGTH], *transfer = r->fields[FIELD_TRANSFER];
    if (!r->fields[FIELD_HOST] && !r->is_http_1_0)
        return malformed(f, "it has no Host");
    if (transfer && (length || r->is_http_1_0))
        return malformed(f, "it has Transfer-Encoding with Content-Length, or in HTTP/1.0");
    if (length && (!*length || length[strspn(length, DIGITS)]))
        return malformed(f, "its Content-Length is not a number");
    if (!is_absent_or(transfer, "chunked"))
        return refuse(f, 501, NULL, "Transfer-Encoding is \"%.60s\"; expected chunked", transfer);
    if (!is_absent_or(r->fields[FIELD_ENCODING], "identity"))
        return refuse(f, 415, NULL, "Content-Encoding is \"%.60s\"; send the body uncompressed",
                      r->fields[FIELD_ENCODING]);
    if (!is_absent_or(r->fields[FIELD_EXPECT], "100-continue"))
        return refuse(f, 417, NULL, "Expect is \"%.60s\"; expected 100-continue",
                      r->fields[FIELD_EXPECT]);
    r->next = PART_CHUNK_SIZE;
    return transfer || expect_bytes(r, length ? strtoull(length, NULL, 10) : 0, f);
}

/* ---- Lines ---- */

static bool read_chunk_size(http_request *r, const char *line, fault *f)
{
    const size_t digits = strspn(line, DIGITS "abcdefABCDEF");
    const char after = line[digits + strspn(line + digits, BLANKS)];
    return digits && (!after || after == ';')
               ? expect_bytes(r, strtoull(line, NULL, 16), f)
               : malformed(f, "a chunk does not start with its size");
}

static bool read_line(http_request *r, char *line, size_t size, fault *f)
{
    for (size_t i = 0; i < size; i++)
        if (((unsigned char)line[i] < ' ' && line[i] != '\t') || line[i] == '\x7f')
            return malformed(f, "a line holds a control character");
    switch (r->next) {
    case PART_START:
        return read_start(r, line, f);
    case PART_FIELDS:
        return size ? read_field(r, line, f) : end_head(r, f);
    case PART_CHUNK_SIZE:
        return read_chunk_size(r, line, f);
    case PART_CHUNK_END:
        r->next = PART_CHUNK_SIZE;
        return !size || malformed(f, "a chunk is longer than its size");
    default:
        r->next = size ? PART_TRAILER : PART_NONE;
        return true;
    }
}

/* False if the line is not there yet, too. A bare line feed ends one only outside a body. */
static bool take_line(http_request *r, struct evbuffer *input, fault *f)
{
    const bool in_body = r->next == PART_CHUNK_SIZE || r->next == PART_CHUNK_END;
    const size_t before = evbuffer_get_length(input), room = MAX_HEAD_BYTES - r->head_bytes;
    size_t size = 0;
    char *line =
        evbuffer_readln(input, &size, in_body ? EVBUFFER_EOL_CRLF_STRICT : EVBUFFER_EOL_CRLF);
    const size_t used = line ? before - evbuffer_get_length(input) : before;
    const bool taken = used <= room ? line && read_line(r, line, size, f)
                                    : refuse(f, 431, NULL, "the headers may have at most %d KiB",
                                             MAX_HEAD_BYTES >> 10);
    r->head_bytes += taken && !in_body ? used : 0;
    free(line);
    return taken;
}

static bool take_data(http_request *r, struct evbuffer *input, fault *f)
{
    char block[4096];
    const int size = evbuffer_remove(input, block, r->left < sizeof block ? r->left : sizeof block);
    if (size <= 0)
        return false;
    put_bytes(&r->body, block, (size_t)size);
    if (!(r->left -= (size_t)size))
        r->next = r->fields[FIELD_TRANSFER] ? PART_CHUNK_END : PART_NONE;
    return !r->body.failed || out_of_memory(f);
}

http_progress http_read(http_request *r, struct evbuffer *input, fault *f)
{
    while (r->next != PART_NONE) {
        const http_part part = r->next;
        if (!(part == PART_BODY ? take_data : take_line)(r, input, f))
            return f->status ? HTTP_BAD : HTTP_MORE;
        if (part == PART_FIELDS && r->next != part)
            return HTTP_HEAD;
    }
    return HTTP_WHOLE;
}
