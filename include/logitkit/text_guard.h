/* Guards on the generated text: choices, regular expressions and JSON Schema. They need only the
 * bytes of each token, so they serve any engine. Link liblogitkit-guard. docs/guards.md has the
 * syntax. */
#ifndef LOGITKIT_TEXT_GUARD_H
#define LOGITKIT_TEXT_GUARD_H

#include "guard.h"

LK_BEGIN_DECLS

typedef struct lk_text {
    const char *data;
    size_t size;
} lk_text;

/* Tokens, indexed for masks. It never changes, so guards and threads may share one. */
typedef struct lk_vocabulary lk_vocabulary;

/* Decoding drops a space at the very start of the text, as SentencePiece does. So the first token
 * may bring one that the guard does not see. */
#define LK_VOCABULARY_DROPS_SPACE 1u

/* pieces[id] are the bytes of a token, which need not be whole characters; they are copied. A token
 * of size 0, as control tokens should be given, is never allowed, and nor is any id from `count`
 * on. */
LK_API lk_status lk_vocabulary_create(const lk_text *pieces, size_t count, uint32_t flags,
                                      lk_vocabulary **vocabulary);
LK_API void lk_vocabulary_destroy(lk_vocabulary *vocabulary);

/* For max_spaces: between two tokens of JSON there may be a space, or a line break with up to 40
 * spaces and tabs after it. Any other value allows that many spaces, and no line breaks. */
#define LK_JSON_SPACES_AUTO SIZE_MAX

/* For max_depth: only the token budget limits how deep a value nests. */
#define LK_JSON_DEPTH_ANY SIZE_MAX

typedef struct lk_text_guard_params {
    size_t size;
    size_t cache_bytes; /* about the most that a guard keeps of states and masks */
    size_t max_spaces;  /* JSON: the most spaces between two of its tokens */
    size_t max_depth;   /* JSON: how often a $ref recurs, and how deep a value of any type nests */
    /* JSON: if not 0, an object may have keys that its schema neither declares nor forbids, as the
     * standard says. */
    size_t undeclared_keys;
} lk_text_guard_params;

#define LK_TEXT_GUARD_PARAMS_INIT                                                         \
    {                                                                                     \
        sizeof(lk_text_guard_params), 64 << 20, LK_JSON_SPACES_AUTO, LK_JSON_DEPTH_ANY, 0 \
    }

/* The whole text must match. All input is UTF-8. The vocabulary must outlive the guard, and
 * `params` may be NULL.
 *
 * LK_ERR_FORMAT: the pattern or schema is malformed. LK_ERR_UNSUPPORTED: the message names what
 * cannot be enforced. LK_ERR_LIMIT: it is too large or too deep. LK_ERR_EMPTY, here or when a
 * sequence starts: nothing matches, the vocabulary cannot spell a match, or none fits the token
 * budget. */
LK_API lk_status lk_guard_from_choices(const lk_vocabulary *vocabulary, const lk_text *choices,
                                       size_t count, const lk_text_guard_params *params,
                                       lk_guard **guard);
LK_API lk_status lk_guard_from_regex(const lk_vocabulary *vocabulary, lk_text pattern,
                                     const lk_text_guard_params *params, lk_guard **guard);
LK_API lk_status lk_guard_from_schema(const lk_vocabulary *vocabulary, lk_text schema,
                                      const lk_text_guard_params *params, lk_guard **guard);

/* `grammar` is GBNF, as in llama.cpp. The text matches its rule `root`. See docs/grammars.md. */
LK_API lk_status lk_guard_from_grammar(const lk_vocabulary *vocabulary, lk_text grammar,
                                       const lk_text_guard_params *params, lk_guard **guard);

/* ---- Tool calls ---- */

typedef struct lk_tool {
    const char *name;   /* ASCII without spaces, quotes or backslashes */
    lk_text parameters; /* a JSON Schema, of which only objects count */
} lk_tool;

#define LK_MAX_TOOLS 1024

#define LK_TOOLS_PARALLEL 1u /* further calls may follow, after up to four bytes of white space */
/* The text starts after the first `open_tag`, or without tags after LK_TOOL_CALL_START. That is the
 * trigger to give lk_guard_compose(). */
#define LK_TOOLS_TRIGGERED 2u
#define LK_TOOL_CALL_START "{\"name\""

/* A call is {"name": NAME, "arguments": OBJECT}, between any tags. */
typedef struct lk_tool_guard_params {
    size_t size;
    const lk_tool *tools;
    size_t tool_count;                /* 1 to LK_MAX_TOOLS */
    const char *arguments_key;        /* Llama 3 has "parameters" */
    const char *open_tag, *close_tag; /* such as <tool_call> and </tool_call>; or NULL */
    /* A schema, unless `data` is NULL: the text may be one of its values in place of calls. Without
     * an `open_tag`, that is never an object with both keys of a call. */
    lk_text answer;
    uint64_t flags; /* of LK_TOOLS_ bits */
} lk_tool_guard_params;

#define LK_TOOL_GUARD_PARAMS_INIT                                                    \
    {                                                                                \
        sizeof(lk_tool_guard_params), NULL, 0, "arguments", NULL, NULL, {NULL, 0}, 0 \
    }

/* The text is a call of one of the tools. It fails as the calls above do, and names the tool. */
LK_API lk_status lk_guard_from_tools(const lk_vocabulary *vocabulary,
                                     const lk_tool_guard_params *tools,
                                     const lk_text_guard_params *params, lk_guard **guard);

/* ---- Banned phrases, stop strings, and guards in sequence ---- */

/* A text, however it is spelled in tokens; or, if that is empty, a token that has no bytes in the
 * vocabulary. With an empty text and an id of -1 there is no marker. */
typedef struct lk_marker {
    lk_text text;
    int64_t id;
} lk_marker;

typedef struct lk_compose_params {
    size_t size;
    /* From one of the calls above, with the same vocabulary; or NULL for free text. It must outlive
     * the new guard, and a thread that uses the one uses the other. */
    lk_guard *guard;

    /* Phrases that appear nowhere in the text. They are UTF-8, not empty, and are copied. With the
     * stop strings they may have 65,000 bytes. */
    const lk_text *banned;
    size_t banned_count;
    /* The strings before which the caller will cut the text. One can come only where the text may
     * end: after a whole match, or in free text other than the thinking. */
    const lk_text *stops;
    size_t stop_count;

    /* The text starts with free thinking, which this marker closes. After think_tokens tokens only
     * the marker may come, and that does not make a result forced. */
    lk_marker think_end;
    size_t think_tokens;
    /* The text, after any thinking, is free. But wherever this marker appears, a match of `guard`
     * follows it. Once that is whole, a token that cannot continue it starts free text again. */
    lk_marker trigger;

    /* If it is not empty, the text thinks only if it starts with this. White space does not count
     * here, nor may this hold any. Where `guard` would start the text, it must be one token. */
    lk_text think_start;
    lk_text other_trigger; /* with LK_TRIGGER_LEADS, a second spelling of it; or empty */
    uint64_t flags;        /* of LK_TRIGGER_ bits */
} lk_compose_params;

#define LK_TRIGGER_ONCE 1u /* the match ends the text */
/* The trigger is a text that counts only at the start of the free text, as `think_start` does. */
#define LK_TRIGGER_LEADS 2u

#define LK_COMPOSE_PARAMS_INIT                                                        \
    {                                                                                 \
        sizeof(lk_compose_params), NULL, NULL, 0, NULL, 0, {{NULL, 0}, -1}, SIZE_MAX, \
            {{NULL, 0}, -1}, {NULL, 0}, {NULL, 0}, 0                                  \
    }

/* One guard for all of that, which keeps the budget: the thinking is closed early enough for a
 * match, and no token leads to where only a banned phrase could finish one. Up to four bytes of
 * white space may lie between a marker and the match. Free text may hold any token, also one
 * without bytes, and it is not forced if it fills the budget.
 *
 * LK_ERR_ARGUMENT: a phrase could keep `think_end` from being written. LK_ERR_EMPTY: the vocabulary
 * cannot spell `think_end`, or no match is without the phrases. */
LK_API lk_status lk_guard_compose(const lk_vocabulary *vocabulary, const lk_compose_params *params,
                                  lk_guard **guard);

LK_END_DECLS
#endif
