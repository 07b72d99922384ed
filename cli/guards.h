/* The guards that the command line asks for. */
#ifndef CLI_GUARDS_H
#define CLI_GUARDS_H

#include "settings.h"

typedef struct guards {
    char *schema; /* the file's text */
    lk_vocabulary *vocabulary;
    lk_guard *items[3]; /* at most two lists and a guard on the text */
    size_t count;
    bool reserves_eos; /* they need a budget of one token more, which only an EOS can take */
} guards;

/* Reads the schema, and reports all faults in it or in a pattern that do not depend on the model.
 * `g` starts zeroed. Call guards_free() whatever the outcome. */
outcome guards_read(guards *g, const options *o);

/* Fails if the model's tokens cannot satisfy them within the limit. */
outcome guards_build(guards *g, const options *o, const runtime *r, const settings *s);
void guards_free(guards *g);

#endif
