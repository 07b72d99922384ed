/* The bytes of a connection. They must give the same requests whole and in pieces. */
#include "support.h"

#include "server/access.h"

/* Writes down what the server would learn of a request. */
static void describe(buffer *b, const http_request *r)
{
    const char *origin = "http://a";
    const server_params open = {.origins = &origin, .origin_count = 1}, locked = {.key = "key"};
    REQUIRE(*r->path == '/' && r->body.size <= MAX_BODY_BYTES);
    put_format(b, "%s %s %d %d %d ", r->method, r->path, r->closes,
               access_check_caller(&open, r, &(fault){0}),
               access_check_key(&locked, r, &(fault){0}));
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        REQUIRE(!r->fields[i] || !strpbrk(r->fields[i], "\r\n")); /* a reply may repeat it */
        put_format(b, "%s\n", r->fields[i] ? r->fields[i] : "");
    }
    buffer_copy(b, &r->body);
}

static buffer read_all(const uint8_t *data, size_t size, size_t piece)
{
    struct evbuffer *input = evbuffer_new();
    http_request r = {0};
    fault f = {0};
    buffer seen = {0};
    for (size_t at = 0; at < size && !f.status; at += piece) {
        REQUIRE(evbuffer_add(input, data + at, piece < size - at ? piece : size - at) == 0);
        for (http_progress p; !f.status && (p = http_read(&r, input, &f)) != HTTP_MORE;) {
            if (p == HTTP_WHOLE) {
                describe(&seen, &r);
                http_request_free(&r);
            }
        }
    }
    if (f.status) {
        const size_t start = seen.size;
        put_fault(&seen, &f);
        REQUIRE(f.status >= 400 && is_utf8(seen.data + start, seen.size - start));
    }
    http_request_free(&r);
    evbuffer_free(input);
    return seen;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    buffer whole = read_all(data, size, size), pieces = read_all(data, size, 1 + size % 7);
    REQUIRE(whole.size == pieces.size &&
            memcmp(buffer_text(&whole).data, buffer_text(&pieces).data, whole.size) == 0);
    buffer_free(&whole);
    buffer_free(&pieces);
    return 0;
}
