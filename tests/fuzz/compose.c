/* A budget, flags, and then texts: a regex, the thinking's marker, a trigger, a stop string and
 * banned phrases. */
#include "support.h"

#define MOST_BANNED 8

static lk_compose_params params;
static lk_guard *inner;
static bool has_regex;

static lk_status compile(const lk_vocabulary *vocabulary, lk_text regex,
                         const lk_text_guard_params *limits, lk_guard **guard)
{
    const lk_status status =
        has_regex ? lk_guard_from_regex(vocabulary, regex, limits, &inner) : LK_OK;
    params.guard = inner;
    return status == LK_OK ? lk_guard_compose(vocabulary, &params, guard) : status;
}

static size_t find(lk_text text, lk_text part)
{
    size_t at = 0;
    while (at + part.size <= text.size && memcmp(text.data + at, part.data, part.size) != 0)
        at++;
    return at + part.size <= text.size ? at : text.size;
}

static void judge(lk_text text)
{
    if (params.stop_count)
        text.size = find(text, *params.stops);
    for (size_t i = 0; i < params.banned_count; i++)
        REQUIRE(find(text, params.banned[i]) == text.size);
    REQUIRE(!params.think_end.text.size || find(text, params.think_end.text) < text.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    lk_text input = {(const char *)data, size}, banned[MOST_BANNED];
    const size_t think_tokens = take_byte(&input);
    has_regex = take_byte(&input) & 1;
    const lk_text regex = take_text(&input);
    params = (lk_compose_params)LK_COMPOSE_PARAMS_INIT;
    params.think_end.text = take_text(&input);
    params.think_tokens = params.think_end.text.size ? think_tokens : SIZE_MAX;
    params.trigger.text = take_text(&input);
    const lk_text stop = take_text(&input);
    params.stops = &stop;
    params.stop_count = stop.size > 0;
    params.banned = banned;
    while (input.size && params.banned_count < MOST_BANNED)
        banned[params.banned_count++] = take_text(&input);
    inner = NULL;
    try_guard(compile, regex, judge);
    lk_guard_destroy(inner);
    return 0;
}
