/* The readers behind lk_tokenizer_load(), and what they share. */
#ifndef LK_TEXT_LOAD_H
#define LK_TEXT_LOAD_H

#include "text/spec.h"

lk_status lk_tokenizer_load_folder(const char *folder, lk_tokenizer **tokenizer);
lk_status lk_tokenizer_load_gguf(const char *path, lk_tokenizer **tokenizer);

/* Gives the spec its token_count names, all empty. free() them. */
lk_status lk_spec_make_names(lk_tokenizer_spec *spec, lk_span **names);

/* Parses "left right". Zero if there is no space. */
int lk_merge_parse(lk_span text, lk_merge_spec *merge);

#endif
