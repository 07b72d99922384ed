/* A streaming parser of a chat's reply: its text in, and thoughts, content and tool calls out. It
 * holds back what may be the start of a marker, so each of them only grows. It finds calls by the
 * rules by which their guard does, and so trusts them to be well-formed. */
#ifndef LK_COMPLETION_REPLY_READER_H
#define LK_COMPLETION_REPLY_READER_H

#include "base/span.h"
#include "completion/config.h"

#define LK_CALL_ID_SIZE 10 /* nine letters and digits, as Mistral's templates insist, and a NUL */

typedef struct lk_range {
    size_t start, end;
} lk_range;

typedef struct lk_read_call {
    char id[LK_CALL_ID_SIZE];
    const char *name;
    lk_range arguments; /* without the last brace */
    bool is_whole;
} lk_read_call;

typedef enum lk_reply_part {
    LK_REPLY_START,
    LK_REPLY_THOUGHTS,
    LK_REPLY_ANSWER, /* at its start, where it may become content or a call */
    LK_REPLY_CONTENT,
    LK_REPLY_BEFORE_CALL,
    LK_REPLY_ARGUMENTS,
    LK_REPLY_CUT /* the rest is not to be trusted */
} lk_reply_part;

/* Starts zeroed. It holds places in the text, which may move. */
typedef struct lk_reply_reader {
    lk_reply_part part;
    size_t at; /* the first byte that has not been judged */
    lk_range thoughts, content;
    lk_read_call *calls;
    lk_tool_call *shown;
    size_t count, capacity, shown_capacity;
    size_t depth; /* of braces in the arguments */
    bool in_string, after_backslash;
} lk_reply_reader;

/* Catches up with the text of `result`. The configuration has a reply format. */
lk_status lk_reply_read(lk_reply_reader *reader, const lk_text_config *c, const lk_prompt *prompt,
                        const lk_result *result, lk_span text);

/* Sets the completion's content, thoughts and calls, which point into its text. */
void lk_reply_show(const lk_reply_reader *reader, lk_completion *completion);

void lk_reply_reader_free(lk_reply_reader *reader);

#endif
