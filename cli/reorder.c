#include "reorder.h"

void reorder_open(reorder_buffer *b, place *p)
{
    *p = (place){.previous = b->last};
    if (b->last)
        b->last->next = p;
    b->last = p;
    b->open++;
}

outcome reorder_close(reorder_buffer *b, place *p, const char *bytes, size_t size)
{
    place *before = p->previous;
    *(p->next ? &p->next->previous : &b->last) = before;
    b->open--;
    if (!before) {
        (void)fwrite(bytes, 1, size, output);
        return spool_print(&b->spool, &p->followers);
    }
    before->next = p->next;
    if (size)
        TRY(spool_append(&b->spool, &before->followers, bytes, size));
    return spool_join(&b->spool, &before->followers, &p->followers);
}

void reorder_free(reorder_buffer *b)
{
    spool_close(&b->spool);
}
