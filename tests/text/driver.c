/* Serves the public tokenizer calls to the Python tests: driver PATH reads a JSON request from
 * each line of its input, and answers each with a line.
 *
 *   {"text": T, "flags": N}              the ids
 *   {"messages": [[ROLE, TEXT], ...]}    the ids; a "date" is optional
 *   {"conversation": JSON}               the prompt's "text" and "ids"; "tools" and "variables" are
 *                                        JSON texts too, beside "date" and "flags"
 *   {"load": PATH}                       true, and later requests go to that tokenizer
 *   {"about": true}                      the BOS, the turn's end, and whether a chat holds today's
 * date
 *   {"ids": [...], "stops": [...]}       the stream's pieces, with that of its finish
 *
 * A failure is answered with {"error": MESSAGE}. */
#include <logitkit/tokenizer.h>

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_ITEMS 64 /* messages or stop strings */

static json_t *failure(void)
{
    return json_pack("{ss}", "error", lk_last_error());
}

/* Frees the ids. */
static json_t *list_ids(int32_t *ids, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(ids[i]));
    free(ids);
    return list;
}

static const char *get_text(const json_t *request, const char *key, size_t *size)
{
    *size = json_string_length(json_object_get(request, key));
    return json_string_value(json_object_get(request, key));
}

static json_t *converse(const lk_tokenizer *tokenizer, const json_t *request)
{
    lk_conversation c = LK_CONVERSATION_INIT;
    c.messages = get_text(request, "conversation", &c.messages_size);
    c.tools = get_text(request, "tools", &c.tools_size);
    c.variables = get_text(request, "variables", &c.variables_size);
    c.date = json_string_value(json_object_get(request, "date"));
    c.flags = (uint64_t)json_integer_value(json_object_get(request, "flags"));
    char *text;
    int32_t *ids;
    size_t size, count;
    json_t *answer = lk_tokenizer_render_conversation(tokenizer, &c, &text, &size) == LK_OK &&
                             lk_tokenizer_encode_conversation(tokenizer, &c, &ids, &count) == LK_OK
                         ? json_pack("{ss%so}", "text", text, size, "ids", list_ids(ids, count))
                         : failure();
    free(text);
    return answer;
}

static json_t *encode(const lk_tokenizer *tokenizer, const json_t *request)
{
    const json_t *text = json_object_get(request, "text");
    const json_t *given = json_object_get(request, "messages");
    lk_message messages[MAX_ITEMS];
    size_t message_count = 0, count;
    for (; message_count < json_array_size(given) && message_count < MAX_ITEMS; message_count++) {
        const json_t *pair = json_array_get(given, message_count);
        messages[message_count] = (lk_message){json_string_value(json_array_get(pair, 0)),
                                               json_string_value(json_array_get(pair, 1)),
                                               json_string_length(json_array_get(pair, 1))};
    }
    const uint32_t flags = (uint32_t)json_integer_value(json_object_get(request, "flags"));
    lk_chat_params params = LK_CHAT_PARAMS_INIT;
    params.date = json_string_value(json_object_get(request, "date"));
    int32_t *ids;
    const lk_status status =
        text ? lk_tokenizer_encode(tokenizer, json_string_value(text), json_string_length(text),
                                   flags, &ids, &count)
             : lk_tokenizer_encode_chat_with(tokenizer, messages, message_count, &params, &ids,
                                             &count);
    return status == LK_OK ? list_ids(ids, count) : failure();
}

static json_t *decode(const lk_tokenizer *tokenizer, const json_t *request)
{
    const json_t *ids = json_object_get(request, "ids"), *given = json_object_get(request, "stops");
    const char *stops[MAX_ITEMS];
    lk_text_stream_params params = LK_TEXT_STREAM_PARAMS_INIT;
    params.stops = stops;
    for (; params.stop_count < json_array_size(given) && params.stop_count < MAX_ITEMS;
         params.stop_count++)
        stops[params.stop_count] = json_string_value(json_array_get(given, params.stop_count));
    lk_text_stream *stream;
    if (lk_text_stream_create(tokenizer, &params, &stream) != LK_OK)
        return failure();

    json_t *answer = json_array();
    for (size_t i = 0; i <= json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        size_t size;
        const char *text = id ? lk_text_stream_push(stream, (int32_t)json_integer_value(id), &size)
                              : lk_text_stream_finish(stream, &size);
        json_t *piece = json_stringn(text, size); /* NULL unless it is whole characters */
        json_array_append_new(answer, piece ? piece : json_null());
    }
    lk_text_stream_destroy(stream);
    return answer;
}

static json_t *serve(const lk_tokenizer *tokenizer, const json_t *request)
{
    if (json_object_get(request, "about"))
        return json_pack("{sisisb}", "bos", lk_tokenizer_bos(tokenizer), "turn_end",
                         lk_tokenizer_turn_end(tokenizer), "uses_today",
                         lk_tokenizer_chat_uses_today(tokenizer));
    if (json_object_get(request, "conversation"))
        return converse(tokenizer, request);
    return json_object_get(request, "ids") ? decode(tokenizer, request)
                                           : encode(tokenizer, request);
}

static json_t *load(lk_tokenizer **tokenizer, const char *path)
{
    lk_tokenizer *next;
    if (lk_tokenizer_load(path, &next) != LK_OK)
        return failure();
    lk_tokenizer_destroy(*tokenizer);
    *tokenizer = next;
    return json_true();
}

int main(int argc, char **argv)
{
    lk_tokenizer *tokenizer;
    if (lk_tokenizer_load(argc == 2 ? argv[1] : NULL, &tokenizer) != LK_OK) {
        fprintf(stderr, "%s\n", lk_last_error());
        return 1;
    }
    for (json_t *request;
         (request = json_loadf(stdin, JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, NULL));) {
        const char *path = json_string_value(json_object_get(request, "load"));
        json_t *answer = path ? load(&tokenizer, path) : serve(tokenizer, request);
        json_dumpf(answer, stdout, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(answer);
        json_decref(request);
    }
    lk_tokenizer_destroy(tokenizer);
    return 0;
}
