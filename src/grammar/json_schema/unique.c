/* Keeps a JSON object's free-form ("open") keys unique. A name *may repeat* from the comma before
 * it until it leaves the trie of earlier names (name_set.h). The DFA's distances, in tokens to a
 * match, hold everywhere else. While a name may repeat, a depth-limited search looks for tokens
 * that make it new and reach a match within the budget: one-byte tokens first, and all only if that
 * fails. Results are memoised in the names' trie, so a step costs time only for the prefixes that
 * have changed. */
#include "grammar/json_schema/unique.h"

#include "base/fnv.h"

/* Where some more bytes have led, in the DFA and in the trie of earlier names. */
typedef struct position {
    lk_state state;
    lk_name_walk walk; /* has a node while the name may repeat */
    int is_past_name;
} position;

/* A frame of the search: is a match at most `limit` tokens from `at`, whose name may repeat? */
typedef struct frame {
    position at;
    uint32_t limit;
    int is_expanded; /* the frames above it in the stack are its successors */
    size_t prunes;   /* lk_unique's count when the frame was expanded */
} frame;

/* A subtree of the token trie, at whose root the name may still repeat. */
typedef struct subtree {
    position at;
    uint32_t index;  /* of that root */
    uint32_t enough; /* a limit at which none of its tokens so far is refused, or LK_FAR */
} subtree;

/* A token that has a comma before an open name, such as `","`. Those with the same DFA state and
 * bytes from the comma on form a class, and only its first token, the `leader`, is checked. */
typedef struct comma_token {
    uint32_t token, leader;
} comma_token;

/* What the tokens of such a class have in common. */
typedef struct comma_class {
    uint32_t token;
    lk_state state; /* after the comma */
    lk_span rest;   /* the bytes from the comma on */
    uint64_t hash;  /* of those */
} comma_class;

struct lk_unique {
    lk_dfa *dfa;
    const lk_vocabulary *vocabulary;
    lk_trie_node bytes[256]; /* the tokens of one byte, as a trie */
    size_t byte_count;

    position *search_path; /* [vocabulary->longest + 1] */
    subtree *subtrees;     /* the same */
    frame *frames;
    size_t frame_count, frame_capacity;
    size_t prunes;  /* how often the limit has pruned the search */
    uint32_t slack; /* the tokens to spare on the path found, or LK_FAR if none */

    comma_token *comma_tokens; /* [vocabulary->commas.count] each */
    comma_class *classes;
    lk_json_reader reader;
};

lk_status lk_unique_create(lk_dfa *dfa, const lk_vocabulary *vocabulary, lk_unique **unique)
{
    lk_unique *u = lk_alloc(1, sizeof *u);
    if (!u)
        return LK_ERR_MEMORY;
    u->dfa = dfa;
    u->vocabulary = vocabulary;
    for (unsigned byte = 0; byte < 256; byte++) {
        const uint32_t end = (uint32_t)u->byte_count + 1;
        if (vocabulary->is_token[byte])
            u->bytes[u->byte_count++] = (lk_trie_node){end, .byte = (uint8_t)byte, .is_token = 1};
    }
    if (!(u->search_path = lk_alloc(vocabulary->longest + 1, sizeof *u->search_path)) ||
        !(u->subtrees = lk_alloc(vocabulary->longest + 1, sizeof *u->subtrees)) ||
        !(u->comma_tokens = lk_alloc(vocabulary->commas.count, sizeof *u->comma_tokens)) ||
        !(u->classes = lk_alloc(vocabulary->commas.count, sizeof *u->classes))) {
        lk_unique_destroy(u);
        return LK_ERR_MEMORY;
    }
    *unique = u;
    return LK_OK;
}

void lk_unique_destroy(lk_unique *u)
{
    if (!u)
        return;
    free(u->search_path);
    free(u->subtrees);
    free(u->frames);
    free(u->comma_tokens);
    free(u->classes);
    lk_json_reader_free(&u->reader);
    free(u);
}

static int is_in_name(const lk_unique *u, lk_state state)
{
    return lk_dfa_at(u->dfa, state)->in_name != 0;
}

/* Follows one byte. The state is dead if the byte completes a duplicate name, or begins a second
 * open name, as a position tracks only one. */
static lk_status step(lk_unique *u, const position *from, uint8_t byte, position *to)
{
    LK_TRY(lk_dfa_step(u->dfa, from->state, byte, &to->state));
    to->walk = from->walk;
    if (to->state == LK_STATE_DEAD)
        return LK_OK;
    if (to->walk.node)
        lk_name_walk_step(&to->walk, byte);
    to->is_past_name = !is_in_name(u, to->state);
    if (to->is_past_name && !to->walk.is_number) /* no byte of a number's own says that it ends */
        to->walk.node = NULL;
    if (to->walk.repeats || (from->is_past_name && !to->is_past_name) ||
        (to->walk.is_number && byte == ','))
        to->state = LK_STATE_DEAD;
    return LK_OK;
}

static int may_repeat(const lk_unique *u, lk_state state, const lk_name_walk *walk)
{
    return walk->node && (walk->is_number || is_in_name(u, state));
}

static int is_within(lk_unique *u, uint32_t distance, uint32_t limit)
{
    u->prunes += distance > limit && distance != LK_FAR;
    return distance <= limit;
}

/* The memo of the name's prefix, reset if it is for another DFA state. NULL before the opening
 * quote and inside an escape, where the trie node does not identify the position. */
static lk_name_memo *memo_of(const lk_unique *u, const position *at)
{
    lk_name_memo *memo = &at->walk.node->memo;
    if (!at->walk.begun || at->walk.escape.size)
        return NULL;
    if (memo->state != at->state || memo->epoch != u->dfa->epoch)
        *memo = (lk_name_memo){u->dfa->epoch, at->state, .enough = LK_FAR};
    return memo;
}

static lk_status push_frame(lk_unique *u, const position *at, uint32_t limit)
{
    LK_TRY(lk_reserve(&u->frames, &u->frame_capacity, u->frame_count + 1, sizeof *u->frames));
    u->frames[u->frame_count++] = (frame){*at, limit, 0, 0};
    return LK_OK;
}

/* Tries each token. One that makes the name new within the limit sets u->slack and ends the search.
 * Those after which the name may still repeat are pushed. */
static lk_status expand(lk_unique *u, const lk_token_trie *trie, position from, uint32_t limit)
{
    u->search_path[0] = from;
    for (size_t i = 0; i < trie->count && u->slack == LK_FAR;) {
        const lk_trie_node *node = &trie->nodes[i];
        if (!from.walk.begun && !node->depth && node->byte > (from.walk.is_item ? '9' : '"'))
            break; /* the trie is sorted, and white space comes before the quote and the digits */
        position *to = &u->search_path[node->depth + 1];
        LK_TRY(step(u, to - 1, node->byte, to));
        i = to->state == LK_STATE_DEAD ? node->end : i + 1;
        if (to->state == LK_STATE_DEAD || !node->is_token || !to->walk.begun)
            continue; /* white space alone brings a match no nearer */
        uint32_t distance;
        LK_TRY(lk_dfa_distance(u->dfa, to->state, limit - 1, &distance));
        if (!is_within(u, distance, limit - 1))
            continue;
        if (to->walk.node)
            LK_TRY(push_frame(u, to, limit - 1));
        else
            u->slack = limit - 1 - distance;
    }
    return LK_OK;
}

/* Answers the top frame from its memo or by a declared name, or else expands it. Its state is
 * within its limit, which is therefore not 0. */
static lk_status begin_frame(lk_unique *u, const lk_token_trie *trie)
{
    frame *f = &u->frames[u->frame_count - 1];
    const lk_name_memo *memo = memo_of(u, &f->at);
    /* The way on without an open name ends a number, or is that of an array without uniqueItems. So
     * for an item it may end a duplicate. */
    const lk_name_walk *walk = &f->at.walk;
    uint32_t declared = LK_FAR;
    if (!walk->is_item || (walk->begun && !lk_name_walk_is_whole(walk)))
        LK_TRY(lk_dfa_declared_distance(u->dfa, f->at.state, f->limit, &declared));
    const uint32_t enough = (uint32_t)lk_min(declared, memo ? memo->enough : LK_FAR);
    if (enough <= f->limit) {
        u->slack = f->limit - enough;
        return LK_OK;
    }
    if (memo && !is_within(u, memo->needed, f->limit)) {
        u->frame_count--;
        return LK_OK;
    }
    f->is_expanded = 1;
    f->prunes = u->prunes;
    (void)is_within(u, declared, f->limit);
    return expand(u, trie, f->at, f->limit);
}

/* Sets u->slack. `is_complete` says that `trie` has all tokens, so a failure is a lower bound. */
static lk_status search(lk_unique *u, const lk_token_trie *trie, int is_complete,
                        const position *from, uint32_t limit)
{
    u->slack = LK_FAR;
    u->frame_count = u->prunes = 0;
    LK_TRY(push_frame(u, from, limit));
    while (u->frame_count) {
        const frame *f = &u->frames[u->frame_count - 1];
        if (!f->is_expanded && u->slack == LK_FAR) {
            LK_TRY(begin_frame(u, trie));
            continue;
        }
        u->frame_count--;
        lk_name_memo *memo = f->is_expanded ? memo_of(u, &f->at) : NULL;
        if (memo && u->slack != LK_FAR)
            memo->enough = f->limit - u->slack;
        else if (memo && f->prunes == u->prunes && (is_complete || u->vocabulary->bytes_suffice))
            memo->needed = LK_FAR; /* the limit pruned nothing, so no limit would do */
        else if (memo && is_complete)
            memo->needed = f->limit + 1;
    }
    return LK_OK;
}

/* Whether a name that may repeat can become a new one within the limit. */
static lk_status can_be_new(lk_unique *u, const lk_unique_query *query, const position *at,
                            int *can)
{
    const lk_token_trie bytes = {.nodes = u->bytes, .count = u->byte_count};
    LK_TRY(search(u, &bytes, 0, at, query->limit));
    if (u->slack == LK_FAR && (u->prunes || !u->vocabulary->bytes_suffice))
        LK_TRY(search(u, &u->vocabulary->forward, 1, at, query->limit));
    *can = u->slack != LK_FAR;
    return LK_OK;
}

/* Checks one token by feeding it to a copy of the JSON reader. */
static lk_status check_token(lk_unique *u, const lk_unique_query *query, lk_span piece,
                             int *allowed)
{
    lk_state state = query->state;
    LK_TRY(lk_json_reader_copy(&u->reader, query->reader));
    for (size_t i = 0; i < piece.size; i++) {
        LK_TRY(lk_json_read(&u->reader, (uint8_t)piece.data[i], is_in_name(u, state)));
        LK_TRY(lk_dfa_step(u->dfa, state, (uint8_t)piece.data[i], &state));
    }
    *allowed = !u->reader.repeats;
    if (!*allowed || !may_repeat(u, state, &u->reader.walk))
        return LK_OK;
    return can_be_new(u, query, &(position){state, u->reader.walk, 0}, allowed);
}

lk_status lk_unique_allows(lk_unique *u, const lk_unique_query *query, uint32_t token, int *allowed)
{
    const lk_span piece = lk_strings_at(&u->vocabulary->pieces, token);
    *allowed = 1;
    if (!query->reader->walk.node && !memchr(piece.data, ',', piece.size))
        return LK_OK;
    const lk_status status = check_token(u, query, piece, allowed);
    lk_json_reader_reset(&u->reader);
    return status;
}

static int has_token(const uint32_t *mask, uint32_t token)
{
    return (mask[token / 32] >> token % 32 & 1) != 0;
}

static void keep_if(uint32_t *mask, uint32_t token, int allowed)
{
    mask[token / 32] &= ~((uint32_t)!allowed << token % 32);
}

/* Pops the subtrees deeper than `depth`, and memoises those in which no token was refused. */
static void leave_subtrees(lk_unique *u, subtree **top, size_t depth)
{
    for (; *top > u->subtrees + depth; --*top) {
        const subtree *b = *top;
        lk_name_memo *memo = memo_of(u, &b->at);
        if (memo && b->enough != LK_FAR) {
            memo->subtree = b->index + 1;
            memo->subtree_enough = b->enough;
        }
        (*top)[-1].enough = (uint32_t)lk_max((*top)[-1].enough, b->enough);
    }
}

/* Checks the token at a subtree's root, unless the memo says that the whole subtree is allowed. */
static lk_status enter_subtree(lk_unique *u, const lk_unique_query *query, subtree *b,
                               uint32_t *mask, int *is_known)
{
    const lk_trie_node *node = &u->vocabulary->forward.nodes[b->index];
    const lk_name_memo *memo = memo_of(u, &b->at);
    *is_known = memo && memo->subtree == b->index + 1 && memo->subtree_enough <= query->limit;
    b->enough = *is_known ? memo->subtree_enough : 0;
    if (*is_known || !node->is_token)
        return LK_OK;
    int allowed = has_token(mask, node->token);
    if (allowed)
        LK_TRY(can_be_new(u, query, &b->at, &allowed));
    keep_if(mask, node->token, allowed);
    b->enough = allowed ? query->limit - u->slack : LK_FAR;
    return LK_OK;
}

/* Walks the token trie beside the names' trie, and checks the tokens that continue the name. */
static lk_status filter_name(lk_unique *u, const lk_unique_query *query, uint32_t *mask)
{
    const lk_token_trie *trie = &u->vocabulary->forward;
    subtree *top = u->subtrees;
    *top = (subtree){.at = {query->state, query->reader->walk, 0}};
    for (uint32_t i = 0; i < trie->count;) {
        const lk_trie_node *node = &trie->nodes[i];
        leave_subtrees(u, &top, node->depth);
        position *to = &top[1].at;
        LK_TRY(step(u, &top->at, node->byte, to));
        for (; to->walk.repeats && i < node->end; i++) {
            keep_if(mask, trie->nodes[i].token, !trie->nodes[i].is_token);
            top->enough = LK_FAR;
        }
        int is_done = to->state == LK_STATE_DEAD || !to->walk.node;
        if (!is_done) {
            (++top)->index = i;
            LK_TRY(enter_subtree(u, query, top, mask, &is_done));
        }
        i = is_done ? node->end : i + 1;
    }
    leave_subtrees(u, &top, 0);
    return LK_OK;
}

/* Follows a token to its first comma before an open name; found->state stays dead if it has none.
 * *can_follow says that the bytes before it begin no object and add no name, as sharing needs. */
static lk_status find_class(lk_unique *u, lk_state state, comma_class *found, int *can_follow)
{
    const lk_span piece = lk_strings_at(&u->vocabulary->pieces, found->token);
    *can_follow = 1;
    for (size_t i = 0; i < piece.size; i++) {
        const int was_in_name = is_in_name(u, state);
        const int may_have_ended =
            !was_in_name || lk_dfa_at(u->dfa, state)->declared_distance != LK_FAR;
        LK_TRY(lk_dfa_step(u->dfa, state, (uint8_t)piece.data[i], &state));
        if (state == LK_STATE_DEAD)
            break;
        *can_follow &= !was_in_name && piece.data[i] != '{';
        if (piece.data[i] == ',' && may_have_ended && is_in_name(u, state)) {
            found->state = state;
            found->rest = lk_span_from(piece, i);
            found->hash = lk_fnv_add(LK_FNV_EMPTY, found->rest.data, found->rest.size);
            break;
        }
    }
    return LK_OK;
}

/* Caches a state's comma tokens in the arena, after their count. */
static lk_status list_comma_tokens(lk_unique *u, lk_state state, int is_in_string)
{
    const lk_ids *commas = is_in_string ? &u->vocabulary->quoted_commas : &u->vocabulary->commas;
    size_t count = 0, class_count = 0;
    for (size_t i = 0; i < commas->count; i++) {
        comma_class own = {.token = (uint32_t)commas->data[i], .state = LK_STATE_DEAD};
        int can_follow;
        LK_TRY(find_class(u, state, &own, &can_follow));
        if (own.state == LK_STATE_DEAD)
            continue;
        u->classes[class_count] = own;
        const comma_class *leader = can_follow ? u->classes : &own;
        while (leader->hash != own.hash || leader->state != own.state ||
               !lk_span_equals(leader->rest, own.rest))
            leader++;
        class_count += leader == &u->classes[class_count];
        u->comma_tokens[count++] = (comma_token){own.token, leader->token};
    }
    uint32_t offset;
    LK_TRY(lk_dfa_allocate(u->dfa, 1 + 2 * count, &offset));
    u->dfa->arena[offset] = (uint32_t)count;
    memcpy(u->dfa->arena + offset + 1, u->comma_tokens, count * sizeof *u->comma_tokens);
    lk_dfa_at(u->dfa, state)->comma_tokens = offset;
    return LK_OK;
}

lk_status lk_unique_filter(lk_unique *u, const lk_unique_query *query, uint32_t *mask)
{
    if (may_repeat(u, query->state, &query->reader->walk))
        LK_TRY(filter_name(u, query, mask));
    if (!lk_dfa_at(u->dfa, query->state)->comma_tokens)
        LK_TRY(list_comma_tokens(u, query->state, query->reader->token == '"'));
    const uint32_t offset = lk_dfa_at(u->dfa, query->state)->comma_tokens,
                   count = u->dfa->arena[offset];
    memcpy(u->comma_tokens, u->dfa->arena + offset + 1, count * sizeof *u->comma_tokens);
    for (const comma_token *o = u->comma_tokens; o < u->comma_tokens + count; o++) {
        int allowed = has_token(mask, o->leader);
        if (allowed && o->token == o->leader)
            LK_TRY(lk_unique_allows(u, query, o->token, &allowed));
        keep_if(mask, o->token, allowed);
    }
    return LK_OK;
}
