/* A tokenizer as a file describes it, whatever the file's format. A reader fills one in, and
 * lk_tokenizer_build() checks it and copies what it needs. Zero means "none" but for ids, and all
 * text but the charsmap is valid UTF-8. */
#ifndef LK_TOKENIZER_SPEC_H
#define LK_TOKENIZER_SPEC_H

#include "base/span.h"
#include "chat/chat.h"

#include <logitkit/tokenizer.h>

#define LK_MAX_TOKENS ((size_t)1 << 19)
#define LK_MAX_TOKEN_SIZE ((size_t)2048)
#define LK_MAX_VOCAB_SIZE ((size_t)8 << 20) /* the names of all tokens together */
#define LK_MAX_SPLITS 16
#define LK_MAX_AFFIX 8

typedef enum lk_algorithm {
    LK_BYTE_BPE,     /* names spell each byte as a printable character, as GPT-2's do */
    LK_SENTENCE_BPE, /* names spell a space as U+2581, and <0x00> to <0xFF> stand for bytes */
    LK_UNIGRAM       /* names spell a space as U+2581 */
} lk_algorithm;

typedef enum lk_normalize_kind {
    LK_NORMALIZE_NFC,
    LK_NORMALIZE_CHARSMAP,
    LK_NORMALIZE_PREPEND,       /* the text gets a U+2581 in front, even if it has one */
    LK_NORMALIZE_SPACES,        /* each space becomes U+2581 */
    LK_NORMALIZE_RUNS_TO_SPACE, /* two or more spaces become one */
    LK_NORMALIZE_RUNS_TO_META,  /* or one U+2581 */
    LK_NORMALIZE_TRIM_START,    /* white space there goes */
    LK_NORMALIZE_TRIM_END,
    LK_NORMALIZE_KINDS
} lk_normalize_kind;

/* The steps that bring a text into its normal form, in order. No kind occurs twice. */
typedef struct lk_normalize_steps {
    lk_normalize_kind kinds[LK_NORMALIZE_KINDS];
    size_t count;
} lk_normalize_steps;

static inline int lk_normalizes_by(const lk_normalize_steps *steps, lk_normalize_kind kind)
{
    for (size_t i = 0; i < steps->count; i++)
        if (steps->kinds[i] == kind)
            return 1;
    return 0;
}

/* The steps that cut a text into words. Each works on every word that the one before it made. */
typedef enum lk_split_kind {
    LK_SPLIT_AROUND,       /* matches of the pattern are words, and so is what lies between */
    LK_SPLIT_DROP,         /* only what lies between them is */
    LK_SPLIT_KEEP,         /* only the matches are */
    LK_SPLIT_PREFIX_SPACE, /* a word gets a space in front unless it has one */
    LK_SPLIT_PREFIX_META,  /* the same, but U+2581 counts as one */
    LK_SPLIT_PREFIX_FIRST, /* the same again, but not after an added token */
    LK_SPLIT_METASPACE,    /* spaces become U+2581, and each U+2581 starts a word */
    LK_SPLIT_SPELL_SPACES  /* spaces become U+2581 */
} lk_split_kind;

typedef struct lk_split_spec {
    lk_split_kind kind;
    lk_span pattern; /* in Oniguruma's syntax */
} lk_split_spec;

#define LK_PATTERN_GPT2 \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define LK_PATTERN_WITH_NUMBERS(numbers)                                  \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" numbers \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define LK_PATTERN_QWEN2 LK_PATTERN_WITH_NUMBERS("\\p{N}")
#define LK_PATTERN_LLAMA3 LK_PATTERN_WITH_NUMBERS("\\p{N}{1,3}")
#define LK_PATTERN_DIGIT "\\p{N}"
#define LK_PATTERN_SPACES "\\s+"

enum {
    LK_TOKEN_SPECIAL = 1,     /* decoding leaves it out */
    LK_TOKEN_LSTRIP = 2,      /* it swallows the white space before it */
    LK_TOKEN_RSTRIP = 4,      /* and after it */
    LK_TOKEN_SINGLE_WORD = 8, /* it is not found inside a word */
    LK_TOKEN_NORMALIZED = 16, /* it is looked for after the text has been normalised */

    /* The builder sets these. */
    LK_TOKEN_TAG = 32,    /* an added token in angle or square brackets */
    LK_TOKEN_MARKER = 64, /* it frames messages, or looks like one that does */
    LK_TOKEN_CONTROL = LK_TOKEN_SPECIAL | LK_TOKEN_MARKER /* what no message can become */
};

/* A token that is cut out of the text before all else. It has the id of the vocabulary's token of
 * that name, or else the next free one. */
typedef struct lk_added_spec {
    lk_span name;
    uint8_t flags; /* of LK_TOKEN_ bits */
} lk_added_spec;

typedef struct lk_merge_spec {
    lk_span left, right;
} lk_merge_spec;

/* The ids that LK_ENCODE_ADD_SPECIAL puts on one side of a text. */
typedef struct lk_affix {
    int32_t ids[LK_MAX_AFFIX];
    size_t count;
} lk_affix;

typedef struct lk_tokenizer_spec {
    lk_algorithm algorithm;
    lk_span *names; /* [token_count], by id; empty for an id that is not in use */
    size_t token_count;
    lk_span unknown;  /* the token for what the vocabulary cannot spell; BPE can do without */
    int fuse_unknown; /* a run of them becomes one */

    /* [token_count]. BPE takes them in place of merges: two tokens whose names join to that of a
     * third then merge, the highest score first. */
    double *scores;
    lk_merge_spec *merges; /* BPE: [merge_count], the first to apply first */
    size_t merge_count;
    int ignore_merges; /* BPE: a word that is a token is taken whole */

    lk_added_spec *added; /* [added_count], with distinct names */
    size_t added_count;

    lk_normalize_steps normalizer;
    lk_span charsmap; /* SentencePiece's precompiled table */
    lk_split_spec splits[LK_MAX_SPLITS];
    size_t split_count;
    lk_affix prefix, suffix;

    int strip_first_token; /* decoding leaves out every U+2581 of the first token */
    int strip_first_space; /* or one space at the start of the text */
    int tidy_spaces;       /* and the spaces before punctuation and English contractions */

    lk_chat_spec chat;
    lk_span bos;       /* the name of the token that starts a text */
    int32_t model_bos; /* the id that starts a text if neither `bos` nor `prefix` has one, or -1 */
} lk_tokenizer_spec;

lk_status lk_tokenizer_build(const lk_tokenizer_spec *spec, lk_tokenizer **tokenizer);

lk_status lk_tokenizer_load_folder(const char *folder, lk_tokenizer **tokenizer);
lk_status lk_tokenizer_load_gguf(const char *path, lk_tokenizer **tokenizer);

/* Gives the spec `count` names, all empty. */
lk_status lk_spec_make_names(lk_tokenizer_spec *spec, size_t count);

/* Gives the chat template a variable, such as bos_token, unless `token` is empty. */
lk_status lk_spec_name_token(lk_tokenizer_spec *spec, lk_span variable, lk_span token);

/* Frees the arrays. The texts that they point to are the reader's. */
void lk_spec_free(lk_tokenizer_spec *spec);

/* Parses "left right". Zero if there is no space. */
int lk_merge_parse(lk_span text, lk_merge_spec *merge);

/* Whether `scheme` is empty or names the words that a Metaspace step puts a space before. */
#define LK_PREPEND_SCHEMES "always, first or never"
int lk_is_prepend_scheme(lk_span scheme);

#endif
