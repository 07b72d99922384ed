/* A breadth-first search over the name's next bytes. After each prefix it tries that pair's witness
 * on a copy of the matcher. */
#include "grammar/compose/new_name.h"

#include "grammar/text_guard.h"

#define MAX_PREFIXES 4096

typedef struct lk_name_prefix {
    lk_pair pair;
    uint32_t parent, size;
    uint8_t byte;
} lk_name_prefix;

static lk_status write_prefix(lk_name_search *s, uint32_t index)
{
    s->text.size = s->prefixes[index].size;
    LK_TRY(lk_reserve(&s->text.data, &s->text.capacity, s->text.size + 1, 1));
    for (; index; index = s->prefixes[index].parent)
        s->text.data[s->prefixes[index].size - 1] = (char)s->prefixes[index].byte;
    return LK_OK;
}

static lk_status accepts(const lk_guard_callbacks *guard, const void *matcher, lk_span piece,
                         lk_span text, int *accepted)
{
    void *copy;
    LK_TRY(guard->fork(guard->user, matcher, &copy));
    lk_status status = lk_text_guard_read(guard, copy, piece, accepted);
    if (status == LK_OK && *accepted)
        status = lk_text_guard_read(guard, copy, text, accepted);
    guard->release(guard->user, copy);
    return status;
}

/* White space that changes nothing, as before a name, would only multiply the prefixes. */
static lk_status extend(lk_name_search *s, lk_witnesses *w, uint32_t index, size_t *count)
{
    const lk_name_prefix from = s->prefixes[index];
    const uint32_t distance = lk_dfa_at(w->dfa, from.pair.state)->distance;
    for (size_t i = 0; i < w->order_count && *count < MAX_PREFIXES; i++) {
        lk_pair to = from.pair;
        LK_TRY(lk_pair_step(w, w->order[i], &to));
        if (to.state == LK_STATE_DEAD ||
            (w->order[i] <= ' ' && lk_dfa_at(w->dfa, to.state)->distance == distance))
            continue;
        LK_TRY(lk_reserve(&s->prefixes, &s->capacity, *count + 1, sizeof from));
        s->prefixes[(*count)++] = (lk_name_prefix){to, index, from.size + 1, w->order[i]};
    }
    return LK_OK;
}

static lk_status search(lk_name_search *s, lk_witnesses *w, const lk_guard_callbacks *guard,
                        const void *matcher, lk_span piece, int *found)
{
    size_t count = 1;
    for (uint32_t index = 0; index < count && !*found; index++) {
        const lk_pair pair = s->prefixes[index].pair;
        lk_witness witness;
        LK_TRY(lk_witness_find(w, pair, &witness));
        if (witness.count == LK_NO_SPELLING)
            continue;
        LK_TRY(write_prefix(s, index));
        LK_TRY(lk_witness_add_text(w, pair, &s->text));
        LK_TRY(accepts(guard, matcher, piece, lk_bytes_span(&s->text), found));
        if (!*found && lk_dfa_at(w->dfa, pair.state)->in_name)
            LK_TRY(extend(s, w, index, &count));
    }
    return LK_OK;
}

lk_status lk_find_new_name(lk_name_search *s, lk_witnesses *w, const lk_guard_callbacks *guard,
                           const void *matcher, lk_span piece, lk_pair pair, int *found)
{
    *found = 0;
    LK_TRY(lk_reserve(&s->prefixes, &s->capacity, 1, sizeof *s->prefixes));
    s->prefixes[0] = (lk_name_prefix){.pair = pair};
    /* The matcher would flush a full DFA, and so renumber the pairs. */
    const size_t limit = w->dfa->limit;
    w->dfa->limit = SIZE_MAX;
    const lk_status status = search(s, w, guard, matcher, piece, found);
    w->dfa->limit = limit;
    return status;
}
