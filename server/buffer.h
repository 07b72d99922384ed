/* A growing text, and the writing of JSON values into one. */
#ifndef SERVER_BUFFER_H
#define SERVER_BUFFER_H

#include <logitkit/text_guard.h>

#include <stdbool.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Starts zeroed. Once memory has run out it takes nothing more, so one check at the end will do. */
typedef struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
} buffer;

void buffer_free(buffer *b); /* leaves it zeroed */

/* `data` is never NULL. */
lk_text buffer_text(const buffer *b);

/* Appends all of `from`, and its failure. The second leaves `from` empty. */
void buffer_copy(buffer *to, const buffer *from);
void buffer_move(buffer *to, buffer *from);

void put_bytes(buffer *b, const void *bytes, size_t size);
void put(buffer *b, const char *text);
void put_format(buffer *b, const char *format, ...) LK_PRINTF(2, 3);

/* A JSON string, with U+FFFD for each byte that is no part of a character. The last writes only
 * what goes between the quotes. */
void put_string(buffer *b, lk_text text);
void put_escaped(buffer *b, lk_text text);

/* With enough digits to restore an f32. JSON has no infinity, for which OpenAI writes -9999. */
void put_logprob(buffer *b, double value);

lk_text text_of(const char *string);
bool is_text(lk_text text, const char *string);
bool is_utf8_text(lk_text text);
size_t character_count(lk_text text);

#endif
