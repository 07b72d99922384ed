#include "grammar/json_schema/name_set.h"

#include "grammar/json_schema/decimal.h"

/* Neither is a byte of UTF-8. */
#define END 0xff    /* the child of a whole name */
#define NUMBER 0xfe /* before a number's digits */

lk_name_node *lk_names_retain(lk_name_node *names)
{
    if (names)
        names->owners++;
    return names;
}

void lk_names_release(lk_name_node *names)
{
    /* A name may be too long for recursion, so nodes wait in a list for their sibling's turn. */
    lk_name_node *waiting = NULL;
    for (lk_name_node *node = names; node || waiting;) {
        if (node && --node->owners) {
            node = NULL;
        } else if (node) {
            lk_name_node *child = node->child;
            node->child = waiting;
            waiting = node;
            node = child;
        } else {
            lk_name_node *done = waiting;
            waiting = done->child;
            node = done->sibling;
            free(done);
        }
    }
}

/* The first of a node and its siblings whose byte is from `low` to `high`. */
static lk_name_node *find(lk_name_node *node, uint8_t low, uint8_t high)
{
    while (node && node->byte > high)
        node = node->sibling;
    return node && node->byte >= low ? node : NULL;
}

/* Replaces a node that has other owners by a copy. */
static lk_status unshare(lk_name_node **link)
{
    lk_name_node *shared = *link;
    if (shared->owners == 1)
        return LK_OK;
    lk_name_node *copy = lk_alloc(1, sizeof *copy);
    if (!copy)
        return LK_ERR_MEMORY;
    *copy = (lk_name_node){lk_names_retain(shared->child), lk_names_retain(shared->sibling),
                           shared->memo, 1, shared->byte};
    shared->owners--;
    *link = copy;
    return LK_OK;
}

/* Goes from a list of siblings to the children of the one for `byte`, which may be new. */
static lk_status descend(lk_name_node ***list, uint8_t byte)
{
    lk_name_node **link = *list;
    for (; *link && (*link)->byte > byte; link = &(*link)->sibling)
        LK_TRY(unshare(link));
    if (*link && (*link)->byte == byte) {
        LK_TRY(unshare(link));
    } else {
        lk_name_node *node = lk_alloc(1, sizeof *node);
        if (!node)
            return LK_ERR_MEMORY;
        *node = (lk_name_node){.sibling = *link, .owners = 1, .byte = byte};
        *link = node;
    }
    (*link)->memo = (lk_name_memo){0};
    *list = &(*link)->child;
    return LK_OK;
}

lk_status lk_names_add(lk_name_node **names, lk_span name, int is_number)
{
    LK_TRY(descend(&names, 0)); /* the root, which stands for the empty prefix */
    if (is_number)
        LK_TRY(descend(&names, NUMBER));
    for (size_t i = 0; i < name.size; i++)
        LK_TRY(descend(&names, (uint8_t)name.data[i]));
    return descend(&names, END);
}

int lk_name_walk_is_whole(const lk_name_walk *walk)
{
    return find(walk->node->child, END, END) != NULL;
}

static void begin(lk_name_walk *walk, uint8_t byte)
{
    walk->begun = byte > ' ';
    walk->is_number = (uint8_t)lk_starts_number((char)byte);
    if (!walk->begun || byte == '"')
        return;
    const lk_name_node *numbers = walk->is_number ? find(walk->node->child, NUMBER, NUMBER) : NULL;
    walk->node = numbers ? find(numbers->child, byte, byte) : NULL;
}

void lk_name_walk_step(lk_name_walk *walk, uint8_t byte)
{
    if (!walk->begun) {
        begin(walk, byte);
        return;
    }
    if (walk->is_number ? !lk_continues_number((char)byte) : lk_ends_string(walk->escape, byte)) {
        walk->repeats = (uint8_t)lk_name_walk_is_whole(walk);
        walk->node = NULL;
        return;
    }
    uint8_t decoded[4], low, high;
    const size_t size = lk_unescape(&walk->escape, byte, decoded);
    for (size_t i = 0; i < size && walk->node; i++)
        walk->node = find(walk->node->child, decoded[i], decoded[i]);
    if (size)
        return;
    lk_escape_first_bytes(walk->escape, &low, &high);
    if (!find(walk->node->child, low, high))
        walk->node = NULL;
}
