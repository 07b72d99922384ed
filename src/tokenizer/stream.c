/* Decoding. A token's bytes pass through a chain of filters, each of which holds back what it
 * cannot judge yet: UTF-8 repair, the tidying of spaces, and stop strings. */
#include "base/utf8.h"
#include "tokenizer/stops.h"
#include "tokenizer/tokenizer.h"

#define REPLACEMENT LK_SPAN("\xef\xbf\xbd")

/* What transformers' clean_up_tokenization_spaces takes the spaces out of, one after another. */
static const char untidy[][5] = {" .",   " ?",  " !",  " ,",   " ' ",
                                 " n't", " 'm", " 's", " 've", " 're"};

struct lk_text_stream {
    const lk_tokenizer *tokenizer;
    int verbatim, started, finished;
    char partial[4]; /* the start of a character */
    size_t partial_size;
    size_t untidy_sizes[LK_COUNT(untidy)]; /* how much of each has come */
    lk_stops stops;
    size_t pushed, min_tokens;
    const int32_t *named_ids;
    size_t named_count;

    /* What tidying held back after the last token that may not stop the stream. As far as it comes
     * out unchanged, it is those tokens' text. */
    lk_span early;
    char early_bytes[sizeof untidy];

    char *buffers[2]; /* each filter reads one and writes the other */
};

lk_status lk_text_stream_create(const lk_tokenizer *tokenizer, const lk_text_stream_params *params,
                                lk_text_stream **stream)
{
    LK_TRY(LK_CLEAR(stream));
    LK_TRY(LK_NEED(tokenizer));
    lk_text_stream_params own = LK_TEXT_STREAM_PARAMS_INIT;
    LK_TRY(lk_adopt(&own, params, "lk_text_stream_params"));
    if (own.flags & ~(uint64_t)(LK_STREAM_CONTINUES | LK_STREAM_VERBATIM))
        return lk_fail(LK_ERR_ARGUMENT, "flags is 0x%llx; expected LK_STREAM_ bits",
                       (unsigned long long)own.flags);

    if (own.named_count)
        LK_TRY(LK_NEED(own.named_ids));

    lk_text_stream *created = lk_alloc(1, sizeof *created);
    if (!created)
        return LK_ERR_MEMORY;
    created->tokenizer = tokenizer;
    created->verbatim = (own.flags & LK_STREAM_VERBATIM) != 0;
    created->started = (own.flags & LK_STREAM_CONTINUES) != 0;
    created->min_tokens = own.min_tokens;
    created->named_ids = own.named_ids;
    created->named_count = own.named_count;
    lk_status status =
        lk_stops_init(&created->stops, own.stops, own.stop_count, &tokenizer->special_names);

    /* A piece in which every byte is replaced, all that the filters can hold, and a NUL. */
    const size_t size = (tokenizer->longest_piece + 1) * REPLACEMENT.size + sizeof untidy +
                        created->stops.longest + 1;
    for (size_t i = 0; i < 2 && status == LK_OK; i++)
        if (!(created->buffers[i] = lk_alloc(size, 1)))
            status = LK_ERR_MEMORY;
    if (status == LK_OK)
        *stream = created;
    else
        lk_text_stream_destroy(created);
    return status;
}

void lk_text_stream_destroy(lk_text_stream *stream)
{
    if (!stream)
        return;
    lk_stops_free(&stream->stops);
    free(stream->buffers[0]);
    free(stream->buffers[1]);
    free(stream);
}

static char *put(char *out, lk_span text)
{
    memcpy(out, text.data, text.size);
    return out + text.size;
}

/* Whether `byte` can come next in a character. The second byte is narrowed where it would make an
 * overlong form, a surrogate or a code past U+10FFFF. */
static int can_follow(const char *partial, size_t size, uint8_t byte)
{
    if (!size)
        return byte < 0x80 || (byte >= 0xc2 && byte <= 0xf4);
    const uint8_t first = size == 1 ? (uint8_t)partial[0] : 0;
    const int low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    const int high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    return byte >= low && byte <= high;
}

/* One U+FFFD stands for each broken start of a character and each stray byte, as Unicode
 * recommends. */
static size_t repair(lk_text_stream *stream, lk_span text, int flush, char *start)
{
    char *out = start, *partial = stream->partial;
    size_t size = stream->partial_size;
    for (size_t at = 0; at < text.size;) {
        if (!can_follow(partial, size, (uint8_t)text.data[at])) {
            out = put(out, REPLACEMENT);
            at += !size; /* after a broken start, the byte has another try */
            size = 0;
            continue;
        }
        partial[size++] = text.data[at++];
        if (size == lk_utf8_size(partial[0])) {
            out = put(out, (lk_span){partial, size});
            size = 0;
        }
    }
    if (flush && size)
        out = put(out, REPLACEMENT);
    stream->partial_size = flush ? 0 : size;
    return (size_t)(out - start);
}

static size_t tidy(const char *pattern, size_t *held, lk_span text, int flush, char *start)
{
    char *out = start;
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] != pattern[*held]) { /* no match can start inside a partial one */
            out = put(out, (lk_span){pattern, *held});
            *held = 0;
        }
        if (text.data[at] != pattern[*held]) {
            *out++ = text.data[at];
        } else if (!pattern[++*held]) {
            out = put(out, (lk_span){pattern + 1, strcspn(pattern + 1, " ")});
            *held = 0;
        }
    }
    if (flush) {
        out = put(out, (lk_span){pattern, *held});
        *held = 0;
    }
    return (size_t)(out - start);
}

/* The buffer that does not hold `text`. */
static char *spare_buffer(const lk_text_stream *stream, lk_span text)
{
    return stream->buffers[text.data == stream->buffers[0]];
}

static lk_span tidy_all(const lk_text_stream *stream, size_t *held, lk_span text, int flush)
{
    const int tidies = stream->tokenizer->tidy_spaces && !stream->verbatim;
    for (size_t i = 0; i < LK_COUNT(untidy) && tidies; i++) {
        char *out = spare_buffer(stream, text);
        text = (lk_span){out, tidy(untidy[i], &held[i], text, flush, out)};
    }
    return text;
}

static void note_early_text(lk_text_stream *stream)
{
    size_t held[LK_COUNT(untidy)];
    memcpy(held, stream->untidy_sizes, sizeof held);
    const lk_span text = tidy_all(stream, held, LK_SPAN(""), 1);
    put(stream->early_bytes, text);
    stream->early = (lk_span){stream->early_bytes, text.size};
}

/* How much of the tidied `text` comes too early to complete a stop string. */
static size_t take_early(lk_text_stream *stream, lk_span text)
{
    if (stream->pushed < stream->min_tokens)
        return SIZE_MAX;
    lk_span *early = &stream->early;
    size_t size = 0;
    while (size < lk_min(text.size, early->size) && text.data[size] == early->data[size])
        size++;
    if (early->size)
        *early = lk_span_from(*early, size < text.size ? early->size : size);
    return size;
}

/* `special` is a special token that follows the text, or -1. */
static const char *filter(lk_text_stream *stream, lk_span text, int32_t special, int last,
                          size_t *size)
{
    char *out = spare_buffer(stream, text);
    size_t written = 0;
    if (!stream->finished) {
        /* A token that a stop string names must not overtake the text before it. */
        const int flush = last || (special >= 0 && lk_stops_name_token(&stream->stops, special));
        text = (lk_span){out, repair(stream, text, flush, out)};
        text = tidy_all(stream, stream->untidy_sizes, text, flush);
        out = spare_buffer(stream, text);
        const lk_stops_input in = {text, special, take_early(stream, text), last};
        written = lk_stops_filter(&stream->stops, &in, out);
        stream->finished = last || stream->stops.found;
    }
    out[written] = 0;
    if (size)
        *size = written;
    return out;
}

static size_t drop_metaspaces(lk_span name, char *start)
{
    char *out = start;
    while (name.size) {
        const size_t at = lk_span_find(name, LK_METASPACE);
        out = put(out, lk_span_cut(name, 0, at));
        name = lk_span_from(name, lk_min(at + LK_METASPACE.size, name.size));
    }
    return (size_t)(out - start);
}

const char *lk_text_stream_push(lk_text_stream *stream, int32_t token, size_t *size)
{
    const lk_tokenizer *tokenizer = stream->tokenizer;
    lk_span piece;
    piece.data = lk_tokenizer_piece(tokenizer, token, &piece.size);
    if (++stream->pushed == stream->min_tokens)
        note_early_text(stream);
    if (!piece.data || (lk_tokenizer_is_special(tokenizer, token) &&
                        !lk_has_id(stream->named_ids, stream->named_count, token)))
        return filter(stream, LK_SPAN(""), piece.data ? token : -1, 0, size);
    if (!stream->started && tokenizer->strip_first_token && !stream->verbatim) {
        const lk_span name = lk_strings_at(&tokenizer->vocab.names, (size_t)token);
        piece = (lk_span){stream->buffers[0], drop_metaspaces(name, stream->buffers[0])};
    } else if (!stream->started && lk_tokenizer_drops_space(tokenizer) && piece.data[0] == ' ') {
        piece = lk_span_from(piece, 1);
    }
    stream->started = 1;
    return filter(stream, piece, -1, 0, size);
}

const char *lk_text_stream_finish(lk_text_stream *stream, size_t *size)
{
    return filter(stream, LK_SPAN(""), -1, 1, size);
}

int lk_text_stream_stopped(const lk_text_stream *stream)
{
    return stream->stops.found;
}
