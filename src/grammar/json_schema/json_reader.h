/* A streaming parser of the JSON that a guard lets through, and so trusts to be well-formed. It
 * keeps what an automaton cannot: a hash of the value, and the names in each unfinished object. A
 * zeroed reader is at the start of a text. For tool calls the text may also have several values,
 * tags between them, and at first the rest of an object whose start was a trigger. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_JSON_READER_H
#define LK_GRAMMAR_JSON_SCHEMA_JSON_READER_H

#include "grammar/json_schema/name_set.h"

/* An array or object that has begun, or the whole text. */
typedef struct lk_json_level {
    uint64_t before;  /* the hash of the text up to its opening bracket */
    uint64_t content; /* that of its finished items or members */
    uint64_t name;    /* that of the name whose value is unfinished, or 0 */
    lk_name_node *names;
    int is_object;
} lk_json_level;

typedef struct lk_json_reader {
    lk_json_level level;
    lk_json_level *outer; /* [depth]: the levels around it */
    size_t depth, capacity;

    char last;      /* the last of { [ , : or what json_reader.c calls a finished name or value */
    char token;     /* the first byte of the unfinished string, number or word, or 0 */
    uint64_t hash;  /* of that token so far; of a string's characters, however they are spelled */
    size_t letters; /* that a word still lacks */
    lk_escape escape;
    lk_bytes text; /* of a number, or of a name that will be kept */
    int keeps_number;
    lk_name_walk walk; /* of the last name that followed a comma */
    int repeats;       /* some name has come twice in one array or object */
} lk_json_reader;

/* A name is added to its object's set if `keeps_name` holds for all its bytes. It may stop holding
 * within a name, but not start to. For a number, its first byte decides. After a failure the reader
 * can only be freed. */
lk_status lk_json_read(lk_json_reader *reader, uint8_t byte, int keeps_name);

/* Whole texts have the same hash if their values are equal for a reader such as Python's, which
 * keeps integers exact and rounds other numbers to double. Unfinished ones have if they differ only
 * in white space, escapes, the order of finished members and the spelling of finished numbers. A
 * number that is the whole text counts as finished. */
uint64_t lk_json_hash(const lk_json_reader *reader);

/* `to` must be at the start of a text. It takes time for the depth, and not for the names. */
lk_status lk_json_reader_copy(lk_json_reader *to, const lk_json_reader *from);

/* Goes back to the start of a text, and keeps its buffers. */
void lk_json_reader_reset(lk_json_reader *reader);
void lk_json_reader_free(lk_json_reader *reader);

#endif
