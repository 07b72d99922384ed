/* lk_sequence_follow() is the definition: it takes a token's bytes through the parts. A mask is
 * made from a mask that is right for most tokens, and the definition is asked about the others. */
#include "grammar/compose/sequence.h"

#include "grammar/compose/avoid.h"

#include <logitkit/sample.h>

#define MAX_GAP 4 /* bytes: two line breaks of either kind */
#define NO_LIMIT LK_MAX_HISTORY

typedef struct lk_trie_step {
    lk_phrase_state phrase, marker;
    int differs; /* something has been found that the plain mask does not know */
} lk_trie_step;

/* ---- The guard's start ---- */

static lk_status start_guard(const lk_sequence *s, lk_phrase_state after, size_t left, void **state)
{
    return s->avoids ? lk_avoid_start(s->guard.user, after, left, state)
                     : s->guard.start(s->guard.user, left, state);
}

/* A text guard only says whether a budget is enough, so this is an exponential search. */
static lk_status count_need(const lk_sequence *s, lk_phrase_state after, uint32_t *need)
{
    if (s->avoids)
        return lk_avoid_need(s->guard.user, after, need);
    size_t low = 0, high = NO_LIMIT;
    while (low < high) {
        const size_t left = lk_min(2 * low + 4, (low + high) / 2);
        void *state;
        const lk_status status = s->guard.start(s->guard.user, left, &state);
        if (status == LK_ERR_EMPTY) {
            low = left + 1;
            continue;
        }
        LK_TRY(status);
        s->guard.release(s->guard.user, state);
        high = left;
    }
    *need = (uint32_t)low;
    return LK_OK;
}

static lk_status find_entry(const lk_sequence *s, lk_phrase_state after, lk_guard_entry **found)
{
    lk_guard_entry *entry = *found = &s->entries[after];
    if (entry->is_known)
        return LK_OK;
    entry->need = LK_NO_SPELLING;
    const lk_status status = entry->state ? LK_OK : start_guard(s, after, NO_LIMIT, &entry->state);
    if (status != LK_ERR_EMPTY)
        LK_TRY(status == LK_OK ? count_need(s, after, &entry->need) : status);
    entry->is_known = 1;
    return LK_OK;
}

/* ---- One token ---- */

static void pass_marker(const lk_sequence *s, lk_place *at)
{
    const int guarded = s->guard.fill && (at->part == LK_PART_FREE || !s->has_trigger);
    *at = (lk_place){guarded ? LK_PART_GAP : LK_PART_FREE, at->phrase, LK_PHRASE_ROOT, 0, {0}};
    for (size_t i = LK_LEAD_TRIGGER; !guarded && i < LK_LEADS; i++)
        at->leads[i] = s->leads[i].size > 0;
}

/* Returns whether the byte completes that lead. */
static int step_lead(const lk_sequence *s, lk_place *at, size_t lead, char byte)
{
    uint16_t *next = &at->leads[lead];
    if (*next && !lk_is_blank(byte))
        *next = s->leads[lead].data[*next - 1] == byte ? (uint16_t)(*next + 1) : 0;
    return *next > s->leads[lead].size;
}

/* Takes bytes of the thinking or of free text, up to the end of the marker. Returns whether they
 * are allowed. */
static int take_free(const lk_sequence *s, lk_place *at, int32_t token, lk_span *rest)
{
    const lk_free_part *part = &s->free[at->part];
    const int thinks = at->part == LK_PART_THINKING;
    const int must_close = thinks && at->length++ >= s->think_tokens;
    if (token == part->marker_id) {
        pass_marker(s, at);
        return 1;
    }
    if (must_close && !rest->size)
        return 0;
    while (rest->size) {
        const uint8_t byte = (uint8_t)rest->data[0];
        const size_t matched = part->marker.nodes[at->marker].size;
        *rest = lk_span_from(*rest, 1);
        at->length += !thinks && at->length < LK_MAX_PHRASE_BYTES;
        at->phrase = lk_phrases_step(&s->phrases, at->phrase, byte);
        at->marker = lk_phrases_step(&part->marker, at->marker, byte);

        /* The text is cut before a stop string, so that must not reach back into a match. */
        const lk_phrase_node *node = &s->phrases.nodes[at->phrase];
        if (node->is_banned || node->stop_size > (thinks ? 0 : at->length))
            return 0;
        if (must_close && part->marker.nodes[at->marker].size != matched + 1)
            return 0;
        if (step_lead(s, at, LK_LEAD_THINKING, (char)byte)) {
            *at = (lk_place){.part = LK_PART_THINKING, .phrase = at->phrase};
            break;
        }
        if (step_lead(s, at, LK_LEAD_TRIGGER, (char)byte) ||
            step_lead(s, at, LK_LEAD_OTHER_TRIGGER, (char)byte) ||
            lk_phrases_found(&part->marker, at->marker)) {
            pass_marker(s, at);
            break;
        }
    }
    return 1;
}

static lk_status guard_state_at(const lk_sequence *s, lk_place at, void **state)
{
    lk_guard_entry *entry;
    if (at.part != LK_PART_GAP)
        return LK_OK;
    LK_TRY(find_entry(s, at.phrase, &entry));
    *state = entry->state;
    return LK_OK;
}

/* Whether free text may start again after this state of the guard. */
static int may_resume(const lk_sequence *s, const void *state)
{
    return s->resumes && state && s->guard.may_end(s->guard.user, state);
}

static lk_place resumed(lk_place at)
{
    return (lk_place){.part = LK_PART_FREE, .phrase = at.phrase};
}

/* The guard has the first claim on the rest of a token, if that is a token too. Or else one byte
 * may widen the gap, or free text may start. */
static lk_status take_guarded(const lk_sequence *s, int32_t token, lk_span *rest, lk_move *move)
{
    lk_place *at = &move->to;
    LK_TRY(guard_state_at(s, *at, &move->state));
    if (rest->size < lk_piece_of(s->vocabulary, token).size)
        token = lk_find_token(s->vocabulary, *rest);
    int takes = at->part == LK_PART_GUARD && !s->resumes;
    if (!takes && move->state && token >= 0)
        LK_TRY(s->guard.allows(s->guard.user, move->state, NO_LIMIT, token, &takes));
    if (takes) {
        *at = (lk_place){.part = LK_PART_GUARD,
                         .phrase = lk_phrases_read(&s->phrases, at->phrase, *rest)};
        move->token = token;
    } else if (at->part == LK_PART_GAP && rest->size && lk_is_blank(rest->data[0]) &&
               at->length < MAX_GAP) {
        at->phrase = lk_phrases_step(&s->phrases, at->phrase, (uint8_t)rest->data[0]);
        at->length++;
        *rest = lk_span_from(*rest, 1);
        move->is_allowed = !lk_phrases_found(&s->phrases, at->phrase);
    } else if ((move->is_allowed = may_resume(s, move->state))) {
        *at = resumed(*at);
    }
    return LK_OK;
}

static uint32_t add_needs(uint32_t first, uint32_t second)
{
    return (uint32_t)lk_min((size_t)first + second, LK_NO_SPELLING);
}

static uint32_t need_to_close(const lk_sequence *s, lk_phrase_state marker)
{
    const lk_free_part *part = &s->free[LK_PART_THINKING];
    return add_needs(part->marker_size ? s->closing[part->marker.nodes[marker].size].count : 1,
                     s->reserve);
}

lk_status lk_sequence_follow(lk_sequence *s, lk_place from, void *state, int32_t token,
                             lk_move *move)
{
    *move = (lk_move){1, from, state, -1, 0};
    lk_span rest = lk_piece_of(s->vocabulary, token);
    if (from.part == LK_PART_GUARD && from.leads[LK_LEAD_THINKING] && token == s->think_token)
        move->to = (lk_place){.part = LK_PART_THINKING, .phrase = from.phrase};
    for (int is_taken = 0; move->is_allowed && move->token < 0 && (rest.size || !is_taken);) {
        if ((is_taken = move->to.part < LK_FREE_PARTS))
            move->is_allowed = take_free(s, &move->to, token, &rest);
        else
            LK_TRY(take_guarded(s, token, &rest, move));
        is_taken |= move->to.part == LK_PART_GAP;
    }
    if (move->to.part == LK_PART_THINKING)
        move->need = need_to_close(s, move->to.marker);
    if (move->is_allowed && move->to.part == LK_PART_GAP) {
        lk_guard_entry *entry;
        LK_TRY(find_entry(s, move->to.phrase, &entry));
        move->need = entry->need;
    }
    return LK_OK;
}

lk_status lk_sequence_allows(lk_sequence *s, lk_place from, void *state, size_t left, int32_t token,
                             int *allowed)
{
    lk_move move;
    LK_TRY(lk_sequence_follow(s, from, state, token, &move));
    *allowed = move.is_allowed && move.need < left;
    if (*allowed && move.token >= 0)
        return s->guard.allows(s->guard.user, move.state, left, move.token, allowed);
    return LK_OK;
}

int lk_sequence_may_end(const lk_sequence *s, lk_place at, const void *state)
{
    if (at.part < LK_FREE_PARTS)
        return at.part == LK_PART_FREE;
    if (at.part == LK_PART_GAP) /* the move that led here has found the entry */
        state = s->entries[at.phrase].state;
    return s->guard.may_end(s->guard.user, state);
}

/* ---- Masks ---- */

typedef struct filling {
    lk_sequence *s;
    lk_place from;
    void *state;
    size_t left, vocab;
    uint32_t *mask;
} filling;

/* Sets or clears a token's bit by the definition. */
static lk_status judge(const filling *f, uint32_t token)
{
    int allowed;
    if (token >= f->vocab)
        return LK_OK;
    LK_TRY(lk_sequence_allows(f->s, f->from, f->state, f->left, (int32_t)token, &allowed));
    f->mask[token / 32] = (f->mask[token / 32] & ~(1u << token % 32)) | (uint32_t)allowed
                                                                            << token % 32;
    return LK_OK;
}

/* Judges the tokens that go on with a phrase or a marker which the text has begun. The walk leaves
 * a subtree once both automata have forgotten what came before the token. */
static lk_status judge_continuations(const filling *f)
{
    const lk_sequence *s = f->s;
    const lk_token_trie *trie = &s->vocabulary->forward;
    const lk_phrases *marker = &s->free[f->from.part].marker;
    s->path[0] =
        (lk_trie_step){f->from.phrase, f->from.marker, f->from.phrase == LK_PHRASE_DROPS_SPACE};
    for (size_t i = 0; i < trie->count;) {
        const lk_trie_node *node = &trie->nodes[i];
        lk_trie_step step = s->path[node->depth];
        step.phrase = lk_phrases_step(&s->phrases, step.phrase, node->byte);
        step.marker = lk_phrases_step(marker, step.marker, node->byte);
        const size_t reach =
            lk_max(s->phrases.nodes[step.phrase].size, marker->nodes[step.marker].size);
        if (!step.differs && reach <= node->depth + 1u) {
            i = node->end;
            continue;
        }
        step.differs |=
            lk_phrases_found(&s->phrases, step.phrase) || lk_phrases_found(marker, step.marker);
        if (node->is_token && (step.differs || step.marker != LK_PHRASE_ROOT))
            LK_TRY(judge(f, node->token));
        s->path[node->depth + 1] = step;
        i++;
    }
    return LK_OK;
}

/* Judges the tokens that start with `byte`, after any white space. */
static lk_status judge_starts(const filling *f, char byte)
{
    const lk_token_trie *trie = &f->s->vocabulary->forward;
    for (size_t i = 0; i < trie->count;) {
        const lk_trie_node *node = &trie->nodes[i];
        for (; (char)node->byte == byte && i < node->end; i++)
            if (trie->nodes[i].is_token)
                LK_TRY(judge(f, trie->nodes[i].token));
        i = lk_is_blank((char)node->byte) ? i + 1 : node->end;
    }
    return LK_OK;
}

static lk_status fill_free(const filling *f)
{
    const lk_sequence *s = f->s;
    const lk_free_part *part = &s->free[f->from.part];
    const int goes_on =
        f->from.part == LK_PART_FREE ||
        (f->from.length < s->think_tokens && need_to_close(s, LK_PHRASE_ROOT) < f->left);
    for (size_t i = 0; i < LK_MASK_WORDS(f->vocab); i++)
        f->mask[i] = !goes_on ? 0 : i < s->vocabulary->words ? part->plain[i] : UINT32_MAX;
    for (size_t i = 0; i < part->marked.count; i++)
        LK_TRY(judge(f, (uint32_t)part->marked.data[i]));
    for (size_t i = 0; i < LK_LEADS; i++)
        if (f->from.leads[i])
            LK_TRY(judge_starts(f, s->leads[i].data[f->from.leads[i] - 1]));
    return judge_continuations(f);
}

/* Adds the tokens that the guard would refuse with any budget, and that free text allows. */
static lk_status add_resumed(const filling *f, void *state)
{
    lk_sequence *s = f->s;
    const size_t words = LK_MASK_WORDS(f->vocab);
    LK_TRY(lk_reserve(&s->scratch, &s->scratch_capacity, 2 * words, sizeof *s->scratch));
    uint32_t *claimed = memset(s->scratch + words, 0, words * sizeof *claimed);
    LK_TRY(s->guard.fill(s->guard.user, state, NO_LIMIT, f->vocab, claimed));
    LK_TRY(fill_free(&(filling){s, resumed(f->from), NULL, f->left, f->vocab, s->scratch}));
    for (size_t i = 0; i < words; i++)
        f->mask[i] |= s->scratch[i] & ~claimed[i];
    return LK_OK;
}

static lk_status judge_blanks(const filling *f)
{
    const lk_token_trie *trie = &f->s->vocabulary->forward;
    for (size_t first = 0; first < trie->count; first = trie->nodes[first].end)
        for (size_t i = first;
             lk_is_blank((char)trie->nodes[first].byte) && i < trie->nodes[first].end; i++)
            if (trie->nodes[i].is_token)
                LK_TRY(judge(f, trie->nodes[i].token));
    return LK_OK;
}

lk_status lk_sequence_fill(lk_sequence *s, lk_place from, void *state, size_t left, int frees,
                           size_t vocab, uint32_t *mask)
{
    const filling f = {s, from, state, left, vocab, mask};
    if (from.part < LK_FREE_PARTS)
        return frees || from.part == LK_PART_THINKING ? fill_free(&f) : LK_OK;
    LK_TRY(guard_state_at(s, from, &state));
    LK_TRY(s->guard.fill(s->guard.user, state, left, vocab, mask));
    if (from.leads[LK_LEAD_THINKING])
        LK_TRY(judge(&f, (uint32_t)s->think_token));
    if (frees && may_resume(s, state))
        LK_TRY(add_resumed(&f, state));
    return frees && from.part == LK_PART_GAP ? judge_blanks(&f) : LK_OK;
}

/* ---- Setting up ---- */

static lk_status init_free_part(lk_sequence *s, lk_part index, lk_marker marker)
{
    const lk_vocabulary *v = s->vocabulary;
    lk_free_part *part = &s->free[index];
    part->marker_size = marker.text.size;
    part->marker_id = marker.text.size ? -1 : (int32_t)marker.id;
    LK_TRY(lk_phrases_init(&part->marker, &marker.text, marker.text.size > 0, NULL, 0));
    if (part->marker_id >= 0)
        LK_TRY(lk_ids_add(&part->marked, part->marker_id));
    if (!(part->plain = lk_alloc(v->words, sizeof *part->plain)))
        return LK_ERR_MEMORY;
    for (int32_t token = 0; (size_t)token < 32 * v->words; token++) {
        const lk_span piece = lk_piece_of(v, token);
        lk_phrase_state phrase = LK_PHRASE_ROOT;
        uint32_t is_plain = 1;
        for (size_t i = 0; i < piece.size && is_plain; i++) {
            phrase = lk_phrases_step(&s->phrases, phrase, (uint8_t)piece.data[i]);
            is_plain = index == LK_PART_FREE ? !s->phrases.nodes[phrase].is_banned
                                             : !lk_phrases_found(&s->phrases, phrase);
        }
        part->plain[token / 32] |= is_plain << token % 32;
        if (marker.text.size && memchr(piece.data, marker.text.data[0], piece.size))
            LK_TRY(lk_ids_add(&part->marked, token));
    }
    return LK_OK;
}

/* No phrase overlaps the marker's start, so a marker that is a text leaves them in one state. After
 * a token without bytes they may be in any. */
static lk_status count_reserve(lk_sequence *s, lk_span marker)
{
    LK_TRY(count_need(s, lk_phrases_read(&s->phrases, LK_PHRASE_ROOT, marker), &s->reserve));
    for (size_t i = 1; s->avoids && !marker.size && i < s->phrases.count; i++) {
        uint32_t need = 0;
        if (s->reserve <= NO_LIMIT && !lk_phrases_found(&s->phrases, (lk_phrase_state)i))
            LK_TRY(count_need(s, (lk_phrase_state)i, &need));
        s->reserve = (uint32_t)lk_max(s->reserve, need);
    }
    if (s->reserve > NO_LIMIT)
        return lk_fail(LK_ERR_EMPTY, "after the thinking, a banned phrase or a stop string could "
                                     "leave the guard without a match");
    return LK_OK;
}

static lk_status init_thinking(lk_sequence *s, lk_marker end)
{
    const lk_span marker = {end.text.data, end.text.size};
    LK_TRY(init_free_part(s, LK_PART_THINKING, end));
    if (!(s->closing = lk_alloc(marker.size + 1, sizeof *s->closing)))
        return LK_ERR_MEMORY;
    lk_spell(s->vocabulary, marker, marker.size, s->closing);
    if (s->closing[0].count == LK_NO_SPELLING)
        return lk_fail(LK_ERR_EMPTY, "the vocabulary cannot spell '%.*s', which ends the thinking",
                       LK_QUOTE(marker));
    return s->guard.fill && !s->has_trigger ? count_reserve(s, marker) : LK_OK;
}

static lk_status init_guard(lk_sequence *s, const lk_compose_params *p)
{
    const lk_guard_callbacks *given = lk_guard_get_callbacks(p->guard);
    if (!(s->entries = lk_alloc(s->phrases.count, sizeof *s->entries)))
        return LK_ERR_MEMORY;
    s->avoids = p->banned_count || p->stop_count;
    if (!s->avoids) {
        s->guard = *given;
        return LK_OK;
    }
    /* Where free text may follow a match, a stop string is a part of that. */
    LK_TRY(lk_avoid_create(given, &s->phrases, !s->resumes, &s->guard));
    lk_guard_entry *entry;
    LK_TRY(find_entry(s, LK_PHRASE_ROOT, &entry));
    return entry->state ? LK_OK : LK_ERR_EMPTY; /* with the message of lk_avoid_start() */
}

lk_status lk_sequence_init(lk_sequence *s, const lk_vocabulary *vocabulary,
                           const lk_compose_params *p)
{
    s->vocabulary = vocabulary;
    s->thinks = lk_marker_is_given(p->think_end);
    s->has_trigger = lk_marker_is_given(p->trigger);
    s->resumes = s->has_trigger && !(p->flags & LK_TRIGGER_ONCE);
    s->think_tokens = p->think_tokens;
    const lk_span think_start = {p->think_start.data, p->think_start.size};
    LK_TRY(lk_bytes_add(&s->leads[LK_LEAD_THINKING], think_start));
    s->think_token = think_start.size ? lk_find_token(vocabulary, think_start) : -1;
    lk_marker trigger = p->trigger;
    if (p->flags & LK_TRIGGER_LEADS) {
        LK_TRY(lk_bytes_add(&s->leads[LK_LEAD_TRIGGER],
                            (lk_span){trigger.text.data, trigger.text.size}));
        LK_TRY(lk_bytes_add(&s->leads[LK_LEAD_OTHER_TRIGGER],
                            (lk_span){p->other_trigger.data, p->other_trigger.size}));
        trigger = (lk_marker){{NULL, 0}, -1};
    }
    LK_TRY(lk_phrases_init(&s->phrases, p->banned, p->banned_count, p->stops, p->stop_count));
    if (!(s->path = lk_alloc(vocabulary->longest + 1, sizeof *s->path)))
        return LK_ERR_MEMORY;
    if (p->guard)
        LK_TRY(init_guard(s, p));
    if (!p->guard || s->has_trigger)
        LK_TRY(init_free_part(s, LK_PART_FREE, trigger));
    return s->thinks ? init_thinking(s, p->think_end) : LK_OK;
}

void lk_sequence_free(lk_sequence *s)
{
    for (size_t i = 0; s->entries && i < s->phrases.count; i++)
        if (s->entries[i].state)
            s->guard.release(s->guard.user, s->entries[i].state);
    if (s->avoids && s->guard.destroy)
        s->guard.destroy(s->guard.user);
    for (size_t i = 0; i < LK_FREE_PARTS; i++) {
        lk_phrases_free(&s->free[i].marker);
        free(s->free[i].plain);
        free(s->free[i].marked.data);
    }
    for (size_t i = 0; i < LK_LEADS; i++)
        free(s->leads[i].data);
    lk_phrases_free(&s->phrases);
    free(s->closing);
    free(s->entries);
    free(s->path);
    free(s->scratch);
}

lk_place lk_sequence_first_place(const lk_sequence *s)
{
    const int drops = (s->vocabulary->flags & LK_VOCABULARY_DROPS_SPACE) != 0;
    lk_place first = {.phrase = drops ? LK_PHRASE_DROPS_SPACE : LK_PHRASE_ROOT};
    if (s->thinks && !s->leads[LK_LEAD_THINKING].size) {
        first.part = LK_PART_THINKING;
    } else if (s->guard.fill && !s->has_trigger) {
        first.part = LK_PART_GUARD;
        first.leads[LK_LEAD_THINKING] = s->think_token >= 0;
    } else {
        first.part = LK_PART_FREE;
        for (size_t i = 0; i < LK_LEADS; i++)
            first.leads[i] = s->leads[i].size > 0;
    }
    return first;
}

lk_status lk_sequence_start(lk_sequence *s, size_t left, void **state)
{
    const lk_place first = lk_sequence_first_place(s);
    *state = NULL;
    if (first.part == LK_PART_GUARD)
        return start_guard(s, first.phrase, left, state);
    if (first.part == LK_PART_THINKING && need_to_close(s, LK_PHRASE_ROOT) > left)
        return lk_fail(LK_ERR_EMPTY,
                       "the guard needs %u tokens for the end of the thinking%s, but max_tokens "
                       "is %zu",
                       need_to_close(s, LK_PHRASE_ROOT), s->reserve ? " and a match" : "", left);
    return LK_OK;
}
