#include "grammar/compose/spelling.h"

/* From the trie's node of text[0..size), the node of one byte more; both are 1 + an index, or 0. Of
 * siblings with the same byte, which are tokens with the same bytes, the last has the children. */
static uint32_t descend(const lk_token_trie *trie, uint32_t parent, const char *text, size_t size)
{
    const lk_trie_node *nodes = trie->nodes;
    const uint8_t byte = (uint8_t)text[size];
    const size_t end = size ? nodes[parent - 1].end : trie->count;
    uint32_t child = 0;
    uint32_t i = size < 2 ? lk_trie_seek(trie, (uint8_t)text[0], size ? byte : -1) : parent;
    for (; i < end && nodes[i].byte <= byte; i = nodes[i].end)
        child = nodes[i].byte == byte ? i + 1 : 0;
    return child;
}

static int32_t token_at(const lk_token_trie *trie, uint32_t node)
{
    return node && trie->nodes[node - 1].is_token ? (int32_t)trie->nodes[node - 1].token : -1;
}

int32_t lk_find_token(const lk_vocabulary *vocabulary, lk_span text)
{
    uint32_t node = 0;
    for (size_t size = 0; size < text.size && (node || !size); size++)
        node = descend(&vocabulary->forward, node, text.data, size);
    return token_at(&vocabulary->forward, node);
}

void lk_spell(const lk_vocabulary *vocabulary, lk_span text, size_t count, lk_spelling_step *steps)
{
    const lk_token_trie *trie = &vocabulary->forward;
    for (size_t at = count; at--;) {
        steps[at] = (lk_spelling_step){LK_NO_SPELLING, -1};
        uint32_t node = 0;
        for (size_t size = 0; at + size < text.size;) {
            if (!(node = descend(trie, node, text.data + at, size++)))
                break;
            if (token_at(trie, node) >= 0 && steps[at + size].count < steps[at].count)
                steps[at] = (lk_spelling_step){steps[at + size].count + 1, token_at(trie, node)};
        }
    }
}
