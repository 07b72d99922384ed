/* The members of a JSON object or array, each as it was written. A front end with names of its own,
 * such as a server, can so put together a request for json_request.h that keeps every digit of a
 * seed or a schema. Link liblogitkit-model. */
#ifndef LOGITKIT_JSON_MEMBERS_H
#define LOGITKIT_JSON_MEMBERS_H

#include "text_guard.h"

LK_BEGIN_DECLS

/* A NUL follows both texts. */
typedef struct lk_json_member {
    const char *name; /* NULL in an array */
    lk_text json;     /* the value, without white space around it */
    lk_text string;   /* if that is a string, its characters; else `data` is NULL */
} lk_json_member;

/* The library may add fields at the end. */
typedef struct lk_json_members {
    const lk_json_member *items; /* in the order of the text */
    size_t count;
} lk_json_members;

/* Checks all of the text as lk_json_request_parse() does, and copies what it needs.
 * LK_ERR_FORMAT: it is not JSON, has a key twice, or is neither an object nor an array. */
LK_API lk_status lk_json_members_parse(lk_text json, lk_json_members **members);
LK_API void lk_json_members_destroy(lk_json_members *members);

LK_END_DECLS
#endif
