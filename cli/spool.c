#include "spool.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define BLOCK_SIZE 4096
#define MEMORY_BLOCKS 2048 /* 8 MiB */

typedef struct block {
    uint64_t next, size;
    char bytes[BLOCK_SIZE - 2 * sizeof(uint64_t)];
} block;

static const char *folder(void)
{
    const char *name = getenv("TMPDIR");
    return name && *name ? name : "/tmp";
}

static outcome fail_in_file(void)
{
    return fail("cannot keep finished results in %s (TMPDIR) until their turn: %s", folder(),
                strerror(errno));
}

static outcome open_file(spool *s)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/logitkit-XXXXXX", folder());
    const int descriptor = mkstemp(path);
    return descriptor >= 0 && unlink(path) == 0 && (s->file = fdopen(descriptor, "w+b"))
               ? SUCCESS
               : fail_in_file();
}

static off_t offset_of(uint64_t number)
{
    return (off_t)((number - MEMORY_BLOCKS - 1) * sizeof(block));
}

static outcome load(const spool *s, uint64_t number, block *b)
{
    if (number <= MEMORY_BLOCKS)
        *b = s->memory[number - 1];
    else if (pread(fileno(s->file), b, sizeof *b, offset_of(number)) != sizeof *b)
        return fail_in_file();
    return SUCCESS;
}

static outcome store(spool *s, uint64_t number, const block *b)
{
    if (!s->memory && !(s->memory = calloc(MEMORY_BLOCKS, sizeof(block))))
        return fail("out of memory");
    if (number <= MEMORY_BLOCKS) {
        s->memory[number - 1] = *b;
        return SUCCESS;
    }
    if (!s->file)
        TRY(open_file(s));
    errno = ENOSPC; /* a short write sets none */
    return pwrite(fileno(s->file), b, sizeof *b, offset_of(number)) == sizeof *b ? SUCCESS
                                                                                 : fail_in_file();
}

static outcome take(spool *s, uint64_t *number)
{
    block unused = {0};
    if (s->free)
        TRY(load(s, s->free, &unused));
    *number = s->free ? s->free : ++s->taken;
    s->free = unused.next;
    s->held++;
    return SUCCESS;
}

/* Takes the first block off a chain. */
static outcome pop(spool *s, chain *from, block *b)
{
    const uint64_t number = from->first;
    TRY(load(s, number, b));
    *from = b->next ? (chain){b->next, from->last} : (chain){0};
    if (--s->held) {
        TRY(store(s, number, &(block){.next = s->free}));
        s->free = number;
        return SUCCESS;
    }
    s->taken = s->free = 0;
    if (s->file)
        (void)fclose(s->file);
    s->file = NULL;
    return SUCCESS;
}

outcome spool_append(spool *s, chain *to, const char *bytes, size_t size)
{
    block b = {0};
    if (to->last) {
        TRY(load(s, to->last, &b));
    } else {
        TRY(take(s, &to->first));
        to->last = to->first;
    }
    for (;;) {
        const size_t part = MIN(size, sizeof b.bytes - (size_t)b.size);
        memcpy(b.bytes + b.size, bytes, part);
        b.size += part;
        bytes += part;
        if (!(size -= part))
            return store(s, to->last, &b);
        TRY(take(s, &b.next));
        TRY(store(s, to->last, &b));
        to->last = b.next;
        b.next = b.size = 0;
    }
}

outcome spool_join(spool *s, chain *to, chain *from)
{
    block b;
    if (!from->first)
        return SUCCESS;
    if (to->first && from->first == from->last) { /* copied, so that few blocks are half empty */
        TRY(pop(s, from, &b));
        return spool_append(s, to, b.bytes, (size_t)b.size);
    }
    if (to->first) {
        TRY(load(s, to->last, &b));
        b.next = from->first;
        TRY(store(s, to->last, &b));
    }
    *to = (chain){to->first ? to->first : from->first, from->last};
    *from = (chain){0};
    return SUCCESS;
}

outcome spool_print(spool *s, chain *from)
{
    for (block b; from->first;) {
        TRY(pop(s, from, &b));
        (void)fwrite(b.bytes, 1, (size_t)b.size, output);
        TRY(flush_output());
    }
    return SUCCESS;
}

void spool_close(spool *s)
{
    if (s->file)
        (void)fclose(s->file);
    free(s->memory);
}
