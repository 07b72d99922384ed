#include "history.h"

#include "json.h"
#include "result.h"

#include <jansson.h>
#include <string.h>

outcome history_open(history *h)
{
    h->out = open_memstream(&h->bytes, &h->size);
    h->calls = json_array();
    return h->out && h->calls ? SUCCESS : fail("out of memory");
}

void history_close(history *h)
{
    if (h->out)
        (void)fclose(h->out);
    free(h->bytes);
    json_decref(h->calls);
}

static const char *awaited(const history *h, size_t part)
{
    return json_string_value(json_array_get(json_array_get(h->calls, 0), part));
}

const char *history_awaits(const history *h)
{
    return awaited(h, 1);
}

/* Leaves the object open. */
static void start_message(const history *h, const char *role, lk_text content)
{
    fprintf(h->out, "%c{\"role\":\"%s\",\"content\":", ftell(h->out) ? ',' : '[', role);
    print_json_string(h->out, content.data, content.size);
}

void history_add_input(history *h, const char *text, size_t size)
{
    const char *id = awaited(h, 0);
    if (!id)
        h->turn = ftell(h->out);
    start_message(h, id ? "tool" : "user", (lk_text){text, size});
    print_json_field(h->out, "tool_call_id", id);
    fputc('}', h->out);
    (void)json_array_remove(h->calls, 0);
}

outcome history_add_reply(history *h, const lk_completion *reply)
{
    const size_t whole =
        reply->call_count - (reply->call_count && !reply->calls[reply->call_count - 1].whole);
    start_message(h, "assistant", reply->content);
    if (reply->thoughts.size) {
        fputs(",\"reasoning_content\":", h->out);
        print_json_string(h->out, reply->thoughts.data, reply->thoughts.size);
    }
    print_tool_calls(h->out, reply->calls, whole);
    fputc('}', h->out);
    for (size_t i = 0; i < whole; i++) {
        const lk_tool_call *call = &reply->calls[i];
        if (json_array_append_new(h->calls, json_pack("[ss]", call->id, call->name)) != 0)
            return fail("out of memory");
    }
    return SUCCESS;
}

void history_undo(history *h)
{
    (void)fseek(h->out, h->turn, SEEK_SET);
    (void)json_array_clear(h->calls);
}

void history_clear(history *h)
{
    h->turn = 0;
    history_undo(h);
}

outcome history_json(history *h, const char **list)
{
    const long end = ftell(h->out);
    if (fwrite("]", 2, 1, h->out) != 1 || fflush(h->out) != 0 || ferror(h->out) ||
        fseek(h->out, end, SEEK_SET) != 0)
        return fail("out of memory");
    *list = h->bytes;
    return SUCCESS;
}
